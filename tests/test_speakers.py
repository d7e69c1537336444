"""What a person wrote of a message in the user's role."""

import pytest

from agentmem_kv.speakers import users_words

RULES = "<system-reminder>\nCLAUDE.md says: close a </system-reminder> tag, and use tabs.\n</system-reminder>"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f"{RULES}\n{RULES}\nThe VAT checks fail", "The VAT checks fail"),
        (f"Mend it\n{RULES}", "Mend it"),
        ("<system-reminder>x</system-reminder><system-reminder>y</system-reminder>Go on", "Go on"),
        ("<task-notification>\n<status>done</status>\n</task-notification>", ""),
        ("# AGENTS.md instructions for /a\n\n<INSTRUCTIONS>\nTabs.\n</INSTRUCTIONS>\nHello", "Hello"),
        ("<environment_context>\n  <cwd>/a</cwd>\n</environment_context>", ""),
        ("[Request interrupted by user]", ""),
        ("[Request interrupted by user for tool use]\nThe VAT checks fail", "The VAT checks fail"),
        ("<bash-stdout>a</bash-stdout><bash-stderr>b</bash-stderr>", ""),
        ("<skill>\n<name>tax</name>\nAlways ask.\n</skill>", ""),
        ("Base directory for this skill: /a\n\nAlways ask.", ""),
        (
            "<command-name>/clear</command-name>\n<command-message>clear</command-message>\n<command-args></command-args>",
            "",
        ),
        (
            "<command-message>fix</command-message>\n"
            "<command-name>/fix</command-name>\n<command-args>the <b> tag</command-args>",
            "/fix the <b> tag",
        ),
        (
            "<system-reminder>\nThe user sent a new message while you were working:\n"
            "Stop\n\nIMPORTANT: After completing your task, reply.\n</system-reminder>",
            "Stop",
        ),
        *(
            (text, text)
            for text in (
                "Why is <system-reminder>x</system-reminder> shown?",
                "<div>\nHi\n</div> ",
                "<skill> is open",
                "<cv>\n<skill>Python</skill>\n</cv>",
            )
        ),
    ],
)
def test_only_the_user_s_words_stay(text, words):
    assert users_words(text) == words
