"""Keeping credentials and private spans out of memories. Every pattern runs in linear time.

Hooks use this too. So it imports little, and a pattern is compiled only once a text has one of its words.
"""

import re
from collections.abc import Iterable, Sequence

from agentmem_kv.references import omission

REDACTED = "[redacted]"
# It also matches the tag as JSON escapes it.
_PRIVATE_TAG = re.compile(
    r"(?:<|\\u003c)(\\?/)? {0,9}(?:private\s{0,9}|(?-i:private)\s[^<>/]{1,100})(?:>|\\u003e)", re.IGNORECASE
)
_KEY_BLOCK = re.compile(
    r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----.*?(?:-----END [A-Z ]{0,50}-----|\Z)", re.DOTALL
)
# After a line feed that JSON has escaped, a word starts behind an "n".
_START = r"(?:(?<![\w-])|(?<=\\[nrt]))"
# Forms that their issuers give to credentials and to nothing else.
_ISSUED = (
    r"(?:gh[pousr]|hf|npm|whsec|shp(?:at|ss|ca)|do[opr]_v1|lin_api|ntn|gsk|r8|glsa|sbp|pscale_\w{2,5})"
    r"_[A-Za-z\d]{24,}[\w+/]*=?"
    r"|(?:github_pat|dckr_pat|sntrys)_[\w-]{20,}|(?:gl(?:pat|rt|dt|ptt)|GOCSPX|tskey|AGE-SECRET-KEY)-[\w-]{16,}"
    r"|(?:pypi|xai|pplx|nvapi)-(?=[a-z_-]{0,99}[A-Z])[\w-]{40,}|(?:xox[abeprs]|xapp)-[\w-]{10,}|A[KS]IA[A-Z0-9]{16}"
    r"|AIza[\w-]{30,}|(?:ya29|hv[sb]|dp\.(?:st|pt))\.[\w.-]{20,}|SG\.[\w-]{16,}+\.[\w-]{16,}|dapi[a-f\d]{32}"
    r"|[sr]k_live_\w{16,}|sk-(?:ant|proj)-[\w-]{20,}"
)
_TOKENS = re.compile(
    rf"{_START}(?:{_ISSUED}|(?:sk|rk)[-_](?=[a-z_-]{{0,99}}[A-Z\d])[\w-]{{20,}}"
    r"|\d{8,10}:AA[\w-]{30,}|eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*)",
    re.ASCII,
)
_NAME = (
    r"(?:pass(?:word|wd|phrase)|[_-]pass|(?-i:\b[Pp]wd|_PWD?|_PAT|[A-Z]_KEY)|[_-]auth"
    r"|secret(?:[_ -]?(?:key(?:_base)?|string|binary|value))?"
    r"|(?:api|access|private|account|signing|encryption|master|license)[_ -]?key|token|credentials?)"
)
# What may follow a label, as in DB_PASSWORD_PROD. With one of these words, the value only tells of a secret.
_ABOUT = (
    "file|path|dir|url|uri|name|id|count|len|length|size|type|limit|budget|env|var|ttl|header|field|prefix|min|max"
    "|expir(?:y|es)|timeout|enabled|required|policy|method|mode|endpoint|arn|ref|version|sha"
)
_SUFFIX = (
    rf"(?:(?:[_.-]|(?-i:(?<=[a-z])(?=[A-Z]))|(?<!\d)(?=\d))"
    rf"(?!(?:{_ABOUT})s?(?![a-z]))[a-z\d]{{1,20}}+){{1,4}}"
)
_ASSIGNED = r"""[\\"'`]{0,2}[ \t]{0,40}[:=][ \t]{0,40}"""
_PASSWORD = r"(?:pass(?:word|wd|phrase)|(?:api|access|secret)[_ -]?key)"
# A template's token, or a variable's name, is no secret.
_PLACEHOLDER = (
    r"(?:<[^<>\s]{1,60}>|\[\w{1,30}\]|\$?\{\{?[\w.: -]{1,60}\}\}?|\$\([^()]{1,99}\)"
    r"|(?-i:\$[A-Z_][A-Z_\d]{0,60})|\*{3,99})"
)
_QUOTED = (
    rf"""(?![\\"'`]{{1,2}}{_PLACEHOLDER}[\\"'`])(?:\\"[^"\n]++"|"(?:[^"\\\n]|\\.)++"|'[^'\n]++'|`[^`\n]++`)"""
)
_END = r"""(?=[,;.)}\]]{0,9}(?:[\s"'`\\]|$))"""
# A value is code, and no secret, if it is a literal, a type, a call or an attribute.
_CODE = (
    rf"(?:(?:none|null|nil|true|false|str|string|bytes|int|bool){_END}|self\.|= "
    rf"""|[a-z_][\w.]{{2,99}}[(\[](?:[\w.]{{0,99}}[)\],]){{0,9}}{_END})"""
)
# The next setting of a query or connection string. Its name must be a word: passwords hold ; and & too.
_NEXT_SETTING = r"(?=[;&](?-i:[A-Za-z][a-z_]{3})\w{0,30}=)"
_BARE = rf"""(?!{_CODE}|{_PLACEHOLDER}{_END})[^\s"'`\\]{{4,}}?(?:{_END}|{_NEXT_SETTING})"""
# In prose, a value counts as a secret only if it does not read as an ordinary word.
_UNUSUAL = rf"(?:{_QUOTED}|(?=[a-z-]{{0,99}}[\d_!@#$%^&*+=])(?!{_PLACEHOLDER}{_END})\S{{4,}})"
# A date, a version, or a name such as us-east-1.
_JOINED = r"(?-i:[a-z\d]{1,30}(?:[-/:.][a-z\d]{1,30}){1,9})[,.;]?(?!\S)"
# Letters and digits together, and a long run that has both cases too.
_MIXED = r"""(?=[\\"']{0,2}(?=[^\s"']{0,99}\d)(?=[^\s"']{0,99}[a-z])[^\s"'(\[]{8})"""
_BOTH_CASES = r"(?-i:(?=\S{0,99}\d)(?=\S{0,99}[A-Z])(?=\S{0,99}[a-z]))"
_RANDOM = rf"(?![a-f\d]{{40}}\b)(?:{_BOTH_CASES}[A-Za-z\d][\w+/=-]{{19,300}}+|[a-f\d]{{32,300}}+)(?![.:])"
_PUBLIC = (
    r"SHA|COMMIT|HASH|DIGEST|SUM|REV|REF|VERSION|TAG|HEAD|BASE|BRANCH|PATH|DIR|HOME|PWD|NAME|MODEL|IMAGE|ID\b"
)
# Programs that take a password after a flag which does not say so.
_PASSWORD_FLAGS = (
    ("mysql|mariadb", r"-p(?!(?:ath|rint|erm|rune)\b)"),
    ("sshpass", "-p ?"),
    ("login|mongo", "-p[ =]"),
    ("redis-cli", "-a "),
    ("sqlcmd|zip", "-P ?"),
    ("ldap", "-w "),
    ("openssl", "-pass(?:in|out)? pass:"),
    ("keytool", "-(?:store|key)pass "),
)
# A backslash continues a command on the next line.
_ARGUMENTS = r"(?:[^\n|;&]|(?<=\\)\n){0,300}?"
_VALUE = rf"""(?:{_QUOTED}|(?!{_PLACEHOLDER}|[\d.]{{2,15}}:[\d:]{{2,11}}(?!\S))[^\s"'`\\-][^\s"'`\\]{{2,}})"""
# A pattern is tried only if the text holds one of its words. Its first group is the label, which stays.
_LABELLED = [
    (words, f"(?i){pattern}")
    for labels in [("pass", "pwd", "_pw", "_pat", "_auth", "-auth", "key", "secret", "token", "credential")]
    for words, pattern in (
        (
            ["authorization"],
            r"""(authorization\\?["']?\s{0,3}[:=]\s{0,3}\\?["']?(?:[a-z-]{3,12} )?)"""
            r"(?![a-z-]{3,12} )[\w.~+/=-]{6,}",
        ),
        (["bearer"], r"(\bbearer )(?=[a-z]{0,99}[\d_.-])[\w.~+/=-]{12,}"),
        (["://"], r"(://[^\s:/@]{0,100}:)[^\s/]{1,200}(?=@)"),
        (["curl"], rf"(\bcurl\b{_ARGUMENTS} (?:-u|--user) ['\"]?[^\s:]{{1,100}}:)[^\s'\"]+"),
        (["@tcp("], r"(\w:)[^\s:]{1,200}(?=@tcp\()"),
        (["-stdin"], rf"(\b(?:echo|printf)(?: -n)? ){_VALUE}(?= \|{_ARGUMENTS}-stdin)"),
        (["://"], r"(://)[a-f\d]{32,64}(?=@)"),
        (["hooks"], r"((?:hooks\.slack\.com/\w+|discord(?:app)?\.com/api/webhooks)/)[\w/-]{20,}"),
        (["sig=", "signature="], r"([?&](?:x-(?:amz|goog)-)?sig(?:nature)?=)[\w%+/=-]{16,}"),
        (['"auth"', "key-data"], r"""("auth": ?"|key-data: )[\w+/=]{12,}"""),
        (["identified ", "password '"], r"(\b(?:identified (?:with \w+ )?by|password) )'[^'\n]{1,200}'"),
        (["machine "], r"(\blogin\s+\S{1,100}\s+password\s+)\S+"),
        *(
            (program.split("|"), rf"(\b(?:{program}){_ARGUMENTS} (?-i:{flag})){_VALUE}")
            for program, flag in _PASSWORD_FLAGS
        ),
        (["="], rf"(?-i:(\b(?!\w{{0,40}}(?:{_PUBLIC}))[A-Z][A-Z\d_]{{2,60}}=[\"']?){_RANDOM})"),
        (["cookie"], r"(\b(?:set-)?cookie: )[^\s=]{1,100}=[^\n]+"),
        (labels, rf"(<\w{{0,30}}{_NAME}>)[^<\n]{{1,5000}}(?=</)"),
        (labels, rf"""({_NAME}\\?["']?,?\s{{1,40}}\\?["']?value\\?["']?: ?)(?:{_QUOTED}|{_BARE})"""),
        (
            labels,
            rf"""({_NAME}[\\"'*`]{{0,3}}[ \t]{{0,40}}(?:=>(?=[ "'])|[:=])(?:\*{{1,2}}(?= ))?[ \t]{{0,40}})"""
            rf"(?:{_QUOTED}|{_BARE})",
        ),
        (labels, rf"({_NAME}{_SUFFIX}(?-i:(?<![a-z]))=)(?!\d{{1,6}}{_END})(?:{_QUOTED}|{_BARE})"),
        (labels, rf"({_NAME}{_SUFFIX}{_ASSIGNED}){_MIXED}(?:{_QUOTED}|{_BARE})"),
        # In code: an item, a typed name, an argument, an attribute.
        (labels, rf"""({_NAME}(?:["']\] ?=|["'],|: ?\w{{1,10}} ?=| ?:=|\(|" value=) ?){_MIXED}{_QUOTED}"""),
        # With a vaguer label or none but a space, the value must look random.
        (
            labels,
            rf"((?:pass|key){_ASSIGNED}|(?:{_NAME}|requirepass) ){_MIXED}{_BOTH_CASES}(?:{_QUOTED}|{_BARE})",
        ),
        (labels, rf"((?<![\w-])--[\w-]{{0,30}}{_NAME} )(?:{_QUOTED}|[^\s\[-]\S{{3,}})"),
        (labels, rf"(\b{_NAME} (?:is|was):? ){_UNUSUAL}"),
        (
            labels,
            rf"(\b{_PASSWORD}(?:(?: (?:for|of|on)(?: [\w.@'-]{{1,40}}){{1,5}}?)?"
            rf"(?: (?:is|was):? |:(?: [|>])?\s{{1,20}}| to (?!{_JOINED}))| (?!{_JOINED}))){_UNUSUAL}",
        ),
    )
]
_UNUSUAL_WORD = re.compile(r"[^\s\"'`]{6,200}")
_ORDINARY = re.compile(
    r"[^\W\d_][a-z]{1,14}|[A-Za-z_.]{0,60}(?i:token|credential|secret|password|key)[A-Za-z_.]{0,60}"
)
_MOST_PRINTED = 3
_MAX_WORDS = 2000
_PLACES = 3
_LABEL_CHARS = 200


# Commands whose output is a secret, with no label.
_PRINTS_SECRET = (
    rf"(?i)(?:printenv [\w ]{{0,99}}|(?:(?:echo|printf)\b[^\n|;&]{{0,40}}\$\{{?"
    rf"|getenv\W{{1,3}}|environ\W{{1,3}})\w{{0,40}}){_NAME}|openssl rand"
    r"|auth[ :](?:print-\w+-)?token|find-\w+-password|credential fill"
    r"|get-(?:login-password|access-token|secret-value)|secrets? (?:versions access|get|show)"
    r"|--with-decryption|\b(?:vault (?:kv get|read)|op (?:read|item get)|pass show|get secrets? )"
)
# The file that a command prints, or that a tool is given.
_FILE_READ = r"""(?:\b(?:cat|head|tail|less|base64)(?: -\w+)* |(?i:path|file)": ?")([\w./~-]{1,300})"""
_SECRET_ALONE = r"(?i)/run/secrets/|(?:token|password|secret|api[_-]?key)(?:\.txt)?$"
_KEY_FILE = (
    r"(?i)(?:^|/)(?:id_(?:rsa|dsa|ecdsa|ed25519)[\w-]*|[._]netrc|credentials(?:\.(?:json|csv|ya?ml|toml|tfrc\.json))?"
    r"|\.(?:pgpass|git-credentials|npmrc|pypirc|htpasswd|dockercfg|vault-token|s3cfg|my\.cnf|boto|envrc)"
    r"|\.docker/config\.json|\.kube/config|kubeconfig|\.?secrets?\.(?:ya?ml|json|toml)|\.(?:ssh|gnupg)/.*"
    r"|(?:service[_-]?account|client_secret)[^/]*\.json|\.env[._-](?!example|sample|template|dist)[^/]*"
    r"|env\.(?:prod|stag|local)\w*|\.dev\.vars|application_default_credentials\.json|\.codex/auth\.json"
    r"|[^/]*\.(?:env|pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|ovpn|tfvars(?:\.json)?|tfstate(?:\.[\w.]+)?))$"
)
_HOLDS_KEY = (
    r"PRIVATE KEY[A-Z ]{0,10}-----(?:\s|\\[nr]|[\w-]{1,20}: [^\n]{0,80}){1,9}[A-Za-z\d+/]{16}"
    r"|PuTTY-User-Key-File-\d"
    rf"|(?i:aws_secret_access_key ?= ?|client-key-data: |privatekey ?= ?|refresh_token\": ?\")[\w+/-]{{40,}}"
    rf"|{_START}(?:{_ISSUED}|sk-[A-Za-z\d]{{32,}})"
)
_BINARY = (
    r"data:[\w/+.-]{1,60};base64,[A-Za-z\d+/]++=*"
    r"|(?<![A-Za-z\d+/])(?:[A-Za-z\d+/]{60,}+(?:\r?\n|\\n)?)++=*"
)
_BINARY_CHARS = 300
_KEPT_CHARS = 100_000
# A cut may separate a secret from its label. So this much text on both sides of a cut is redacted too.
_MARGIN_CHARS = 5000


def remembered(text: str, arguments: str | None = None, found: list[str] | None = None) -> str:
    """What may be kept of a message. For a tool's result, give its call's arguments."""
    text = without_binary(without_spans(text, to_the_end=arguments is None)).strip()
    text = masked(text, printed_secrets(text, arguments) if arguments else [])
    if len(text) <= _KEPT_CHARS + 2 * _MARGIN_CHARS:
        return redacted(text, found)
    half, wider = _KEPT_CHARS // 2, _KEPT_CHARS // 2 + _MARGIN_CHARS
    start, end = redacted(text[:wider], found)[:half], redacted(text[-wider:], found)[_MARGIN_CHARS:]
    return f"{start}\n{omission(f'about {len(text) - _KEPT_CHARS} characters')}\n{end}"


def redacted(text: str, found: list[str] | None = None) -> str:
    """The secrets that it takes out are added to `found`."""

    def without(match: re.Match[str]) -> str:
        label = match[1] if match.re.groups else ""
        if found is not None:
            found.append(match[0][len(label) :].strip("\\\"'`"))
        return label + REDACTED

    text = _TOKENS.sub(without, without_spans(text))
    lowered = text.lower()
    for words, pattern in _LABELLED:
        if any(word in lowered for word in words):
            text = re.sub(pattern, without, text)
    return text


def printed_secrets(output: str, arguments: str) -> list[str]:
    """What a call has printed of a secret, with no label: lines of one word, and words that look random."""
    call, start = re.sub(r'", ?"(?![\w-]+":)', " ", arguments[:2000]), output[:20_000]
    alone = re.findall(r'(?m)(?:^(?: *\d+[\t→])?[ "]*|"output": ?")([^\s"<\\]{6,}?)(?:"?\r?$|\\n")', start)
    alone = [word for word in alone if not word.endswith(":")]
    paths = [path for path in re.findall(_FILE_READ, call) if not re.search(r"\.env", path)]
    if re.search(_PRINTS_SECRET, call) or any(map(holds_only_secrets, paths)):
        return alone + re.findall(
            r"(?<![\w+/-])(?=[\w+/-]{0,99}\d)(?=[\w+/-]{0,99}[A-Za-z])[\w+/-]{12,}+=*", start
        )
    # A command that only names a secret, as `jq -r .password` does, may have printed a file's name or a hash.
    if len(alone) <= _MOST_PRINTED and re.search(f"(?i){_NAME}", call):
        return [word for word in alone if re.match(_BOTH_CASES, word) and not re.search(r"\.\w{1,5}$", word)]
    return []


def holds_only_secrets(path: str) -> bool:
    return is_key_file(path) or bool(re.search(_SECRET_ALONE, path))


def masked(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, REDACTED)
    return text


def without_binary(text: str) -> str:
    """Pictures and documents come as base64. A list of hashes has no capitals, and stays."""

    def without(match: re.Match[str]) -> str:
        is_long = len(match[0]) >= _BINARY_CHARS and not match[0].islower()
        return "[binary data]" if is_long or match[0].startswith("data:") else match[0]

    return re.sub(_BINARY, without, text)


def is_key_file(path: str, content: str = "") -> bool:
    """By its name, or by a key in it that is no example."""
    keys = (found[0].lower() for found in re.finditer(_HOLDS_KEY, content, re.ASCII)) if content else ()
    return bool(re.search(_KEY_FILE, path)) or any("example" not in key and "xxxx" not in key for key in keys)


def possible_secrets(text: str) -> list[str]:
    """Each word whole, and its parts between the signs of a sentence, a command or a URL."""
    words = (
        part.strip("*.,;:()[]{}!?“”‘’")
        for word in _UNUSUAL_WORD.findall(text)
        for part in (
            word,
            word.removeprefix("-p"),
            word.partition("=")[2],
            *re.split(r"[=:@,;&|/\\\u3000-\uffff]", word),
        )
    )
    return [*dict.fromkeys(word for word in words if len(word) > 5)]


def unusual_words(text: str) -> list[str]:
    """Without ordinary words, and without names in code such as `access_token`."""
    return [word for word in possible_secrets(text) if not _ORDINARY.fullmatch(word)]


def repeated_secrets(texts: Iterable[str], source: str) -> list[str]:
    """The words of these texts that are labelled as secrets in the source."""

    def is_secret(word: str) -> bool:
        at = -1
        for _ in range(_PLACES):
            if (at := source.find(word, at + 1)) < 0:
                break
            found = list[str]()
            around = redacted(source[max(0, at - _LABEL_CHARS) : at + len(word) + _LABEL_CHARS], found)
            # A word that holds a label as well as its secret is not one.
            if word not in around and not any(secret in word and secret != word for secret in found):
                return True
        return False

    return list(filter(is_secret, unusual_words("\n".join(texts))[:_MAX_WORDS]))


def without_spans(text: str, *, to_the_end: bool = True) -> str:
    """Spans may nest. With `to_the_end`, an unclosed span runs to the end. Without, its tag is ignored."""
    kept = _pieces(text, _spans(text, to_the_end))[::2]
    # Apple's logs write a tag where they leave a value out.
    return _KEY_BLOCK.sub(
        REDACTED, _PRIVATE_TAG.sub(lambda tag: tag[0] if tag[1] else REDACTED, "".join(kept))
    )


def private_spans(text: str, *, to_the_end: bool = True) -> list[str]:
    return [_PRIVATE_TAG.sub(" ", span) for span in _pieces(text, _spans(text, to_the_end))[1::2]]


def _spans(text: str, to_the_end: bool) -> list[int]:
    """The start and the end of each private span, in one list."""
    edges, opened, closed_at = list[int](), list[int](), -1
    for tag in _PRIVATE_TAG.finditer(text):
        if not tag[1]:
            opened.append(tag.start())
        elif opened:
            start, closed_at = opened.pop(), tag.end()
            edges += [] if opened else [start, closed_at]
    return [*edges, opened[0], len(text)] if opened and (to_the_end or closed_at > opened[0]) else edges


def _pieces(text: str, edges: Sequence[int]) -> list[str]:
    return [text[start:end] for start, end in zip([0, *edges], [*edges, len(text)], strict=True)]
