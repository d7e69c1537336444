"""How families of models write one call, by the name of the vLLM parser that reads it."""

BAR = "\uff5c"
JSON = '{"city": "Oslo"}'
DSML = (
    f'<{BAR}DSML{BAR}invoke name="get_weather">\n<{BAR}DSML{BAR}parameter name="city" string="true">Oslo'
    f"</{BAR}DSML{BAR}parameter>\n</{BAR}DSML{BAR}invoke>"
)


def deepseek(call):
    begin, one, separator, done, end = (
        f"<{BAR}tool▁{name}{BAR}>" for name in ("calls▁begin", "call▁begin", "sep", "call▁end", "calls▁end")
    )
    return f"{begin}{one}{call.replace('SEPARATOR', separator)}{done}{end}"


CALLS = {
    "hermes": f'<tool_call>\n{{"name": "get_weather", "arguments": {JSON}}}\n</tool_call>',
    "qwen3_xml": "<tool_call>\n<function=get_weather>\n<parameter=city>\nOslo\n</parameter>\n"
    "</function>\n</tool_call>",
    "glm47": "<tool_call>get_weather<arg_key>city</arg_key><arg_value>Oslo</arg_value></tool_call>",
    "mistral": f'[TOOL_CALLS][{{"name": "get_weather", "arguments": {JSON}}}]',
    "gemma4": '<|tool_call>call:get_weather{city:<|"|>Oslo<|"|>}<tool_call|>',
    "kimi_k2": "<|tool_calls_section_begin|><|tool_call_begin|>functions.get_weather:0"
    f"<|tool_call_argument_begin|>{JSON}<|tool_call_end|><|tool_calls_section_end|>",
    "minimax_m2": '<minimax:tool_call>\n<invoke name="get_weather">\n'
    '<parameter name="city">Oslo</parameter>\n'
    "</invoke>\n</minimax:tool_call>",
    "deepseek_v4": f"<{BAR}DSML{BAR}tool_calls>\n{DSML}\n</{BAR}DSML{BAR}tool_calls>",
    "deepseek_v32": f"<{BAR}DSML{BAR}function_calls>\n{DSML}\n</{BAR}DSML{BAR}function_calls>",
    "deepseek_v3": deepseek(f"functionSEPARATORget_weather\n```json\n{JSON}\n```"),
    "deepseek_v31": deepseek(f"get_weatherSEPARATOR{JSON}"),
    "llama3_json": f'{{"name": "get_weather", "parameters": {JSON}}}',
    "pythonic": '[get_weather(city="Oslo")]',
}
