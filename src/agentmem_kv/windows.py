"""How engines tell the size of a model's context window."""

from typing import Any

from agentmem_kv.text import JsonObject

UNKNOWN = "The engine does not say how much it takes, and may drop messages silently. Set context_budget"


def details_path(listed: JsonObject) -> str:
    """For a model as /v1/models lists it: the route that has its true window, if the list does not."""
    if listed.get("owned_by") == "sglang":
        return "/get_server_info"
    return "" if read_window(listed, None) else "/api/ps"  # Ollama, which knows it once the model is loaded.


def read_window(listed: JsonObject, details: Any) -> int | None:
    """`details` is the answer from `details_path`, if there was one."""
    meta, details = listed.get("meta"), details if isinstance(details, dict) else {}
    loaded = details["models"] if isinstance(details.get("models"), list) else []
    sizes = [
        listed.get("max_model_len"),  # vLLM
        meta.get("n_ctx") if isinstance(meta, dict) else None,  # llama.cpp
        details.get("max_req_input_len"),  # SGLang takes less than it lists if its cache is small.
        *(
            one.get("context_length")
            for one in loaded
            if isinstance(one, dict) and one.get("name") == listed["id"]
        ),
    ]
    return min((size for size in sizes if type(size) is int and size > 0), default=None)
