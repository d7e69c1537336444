from agentmem_retriever.assets import pages
from agentmem_retriever.assets.indexed import Indexed


def test_a_link_in_code_is_no_link():
    text = b"See [[Deploys]], not `[[Inline]]` or ``[a](b.md)``.\n\n```\n[[Fenced]]\n```\n\n    [[Code]]"
    pages.read_page(page := Indexed(text), has_title=True)
    assert page.links == ["Deploys"]
