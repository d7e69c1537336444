"""LoCoMo's own measure of an answer, by the question's category."""

import re
import string
from collections import Counter
from statistics import fmean

from nltk.stem import PorterStemmer

CATEGORIES = {1: "multi-hop", 2: "temporal", 3: "open-domain", 4: "single-hop", 5: "adversarial"}
_STEMMER = PorterStemmer()
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def score(category: str, gold: str, reply: str) -> float:
    match category:
        case "multi-hop":
            return fmean(max(_f1(part, each) for each in reply.split(",")) for part in gold.split(","))
        case "open-domain":
            return _f1(gold.partition(";")[0], reply)
        case "adversarial":
            return float("no information available" in reply.lower() or "not mentioned" in reply.lower())
        case _:
            return _f1(gold, reply)


def _f1(gold: str, reply: str) -> float:
    wanted, given = _stems(gold), _stems(reply)
    shared = (wanted & given).total()
    return shared and 2 * shared / (wanted.total() + given.total())


def _stems(text: str) -> Counter[str]:
    words = re.sub(r"\b(a|an|the|and)\b", " ", text.lower().translate(_NO_PUNCTUATION)).split()
    return Counter(map(_STEMMER.stem, words))
