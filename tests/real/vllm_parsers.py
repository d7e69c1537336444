"""Runs in vLLM's environment. It says what vLLM makes of command lines and of models' replies."""

import json
import re
import sys

from transformers import AutoTokenizer
from vllm.entrypoints.cli.serve import ServeSubcommand
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.parser import ParserManager
from vllm.utils.argparse_utils import FlexibleArgumentParser


def read_line(arguments):
    try:
        parsed = command.parse_args(arguments)
        ServeSubcommand().validate(parsed)
        ParserManager.get_parser(parsed.tool_call_parser, parsed.reasoning_parser, enable_auto_tools=True)
    except (SystemExit, KeyError, TypeError, ValueError) as error:
        return {"error": repr(error)}
    return vars(parsed)


def read_calls(name, text, request):
    parser = ParserManager.get_parser(name, enable_auto_tools=True)(tokenizer, request.tools)
    found = parser.parse(text, request, True, tokenizer.encode(text))[2]
    return [[each.name, json.loads(each.arguments)] for each in found or ()]


given = json.load(sys.stdin)
command = FlexibleArgumentParser()
ServeSubcommand().subparser_init(command.add_subparsers(dest="subparser"))
request = ChatCompletionRequest(**given["request"])
# Parsers look their marks up in the vocabulary.
tokenizer = AutoTokenizer.from_pretrained(request.model)
marks = re.findall(r"<[|\uff5c]tool[^>]*>|\[TOOL_CALLS\]", " ".join(given["calls"].values()))
tokenizer.add_tokens([*marks, "<|python_tag|>"])
lines = {name: read_line(arguments) for name, arguments in given["lines"].items()}
calls = {
    way: {
        name: read_calls(name, text, ChatCompletionRequest(**given["request"] | {"tools": tools}))
        for name, text in given["calls"].items()
    }
    for way, tools in given["tools"].items()
}
print("\n" + json.dumps({"lines": lines, "calls": calls}, default=str))
