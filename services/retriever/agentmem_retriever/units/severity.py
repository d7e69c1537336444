"""The words with which programs report a failure."""

import re

SEVERE = re.compile(
    r"(?<![\w/-])(?:ERROR|FATAL|CRITICAL|SEVERE|PANIC|FAIL(?:ED|URE)?|Traceback|[Ee]rror|[Ff]atal|panic"
    r"|[Ff]ail(?:ed|ure)|(?:[A-Z][a-z]+){1,6}(?:Error|Exception))(?![\w=/-])|^E[ #]"
)
