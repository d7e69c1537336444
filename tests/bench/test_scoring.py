import pytest

from agentmem_bench.datasets import locomo_f1
from agentmem_bench.datasets.longmemeval_v2_scoring import evaluator
from agentmem_bench.suite.summary import interval
from agentmem_kv.errors import AgentMemError


@pytest.mark.parametrize(
    ("category", "gold", "reply", "expected"),
    [
        ("single-hop", "The painted kites", "Painting a kite!", 1),
        ("single-hop", "red kite", "a kite, kite and boat", 0.4),
        ("single-hop", "kite", "", 0),
        ("temporal", "7 May 2023", "May, 2023", 0.8),
        ("multi-hop", "pottery, night hiking", "hiking, pottery, chess", (1 + 2 / 3) / 2),
        ("open-domain", "Likely no; she is busy", "likely no", 1),
        ("adversarial", "No", "That is Not Mentioned.", 1),
        ("adversarial", "No", "No", 0),
    ],
)
def test_locomo_f1(category, gold, reply, expected):
    assert locomo_f1.score(category, gold, reply) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("spec", "gold", "reply", "expected"),
    [
        ("norm_phrase_set_match", "Sign-in; My Cart", r"So \boxed{my cart, then SIGN IN.}", 1),
        ("norm_phrase_set_match", "cart", "carts", 0),
        ("norm_phrase_set_match", "cart", r"cart \boxed{cart} or \boxed{{a} list} \boxed{cart", 0),
        ("norm_phrase_set_match", "list", r"\boxed{cart} or \boxed{{a} list} \boxed{cart", 1),
        ("norm_phrase_set_match", "unknown", r"\boxed{UNKNOWN}", 0),
        ("norm_phrase_set_match|lower=false", "Cart", "cart", 0),
        ("norm_phrase_set_match|separators=>", "b > a", "a b", 1),
        ("norm_phrase_set_match", "", "", 0),
        ("norm_phrase_set_match_ordered", "a, b", "a then b", 1),
        ("norm_phrase_set_match_ordered", "a, b", "b then a", 0),
        ("norm_phrase_set_match_ordered", "a b, b c", "a b c", 0),
        ("mc_choice_match", "B", r"\boxed{Option b.}", 1),
        ("mc_choice_match", "B", "B or C", 0),
        ("mc_choice_set_match", "A, C", "Final answers: C and A", 1),
        ("mc_choice_set_match", "A, C", "A", 0),
    ],
)
def test_longmemeval_v2_evaluators(spec, gold, reply, expected):
    assert evaluator(spec, gold)(reply) == expected


def test_a_judged_question_has_no_score_and_an_unknown_evaluator_is_named():
    assert evaluator("llm_abstention_checker|x=1", "") is None
    with pytest.raises(AgentMemError, match="fuzzy_match"):
        evaluator("fuzzy_match", "")


def test_intervals():
    assert interval([1.0] * 10) == pytest.approx((0.7225, 1), abs=1e-4)
    assert interval([0.0, 1.0] * 50) == pytest.approx((0.4038, 0.5962), abs=1e-4)
    # The normal approximation gives 0.5 ± 0.049.
    assert interval([0.25, 0.75] * 50) == pytest.approx((0.451, 0.549), abs=0.006)
