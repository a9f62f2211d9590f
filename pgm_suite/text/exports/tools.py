"""Each tool's form of a record, as it exports one and as it imports one."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeGuard

from pgm_suite.errors import InputError
from pgm_suite.text.annotations import Span, as_span, is_pair
from pgm_suite.text.exports.offsets import positions
from pgm_suite.text.tokenizer import Token

_SPAN_KEYS = ("spans", "entities", "label", "labels", "annotations")
_TASK_KEYS = ("annotations", "completions", "predictions")
_ANSWER_KEYS = {*_SPAN_KEYS, "relations", "tokens", "answer", "annotator", "annotation_id"}
_NO_TEXT = 'it has no "text"; it is not a JSON export of doccano, Label Studio or Prodigy'


class Marked(NamedTuple):
    """A text and its spans, with offsets as the file has them."""

    text: str
    spans: list[Span]
    quotes: list[Any]
    """The words that each span says it covers, if it does."""
    usual_unit: str
    is_complete: bool = True
    """Whether what no span covers is known to be outside spans."""
    task: object = None
    """Records with the same task and text are answers to one question, or passes over one text."""
    is_revision: bool = False
    """Whether it replaces the task's earlier records, and does not add to them."""


def marked_text(record: Any) -> Marked | None:
    """None for a record that is no annotation to learn from."""
    if is_pair(record):
        text, spans = record
        return _marked(text, spans.get("entities") if isinstance(spans, dict) else spans)
    fields = fields_of(record)
    if fields is not record:
        return _label_studio_task(record)
    if record.get("answer") in ("reject", "ignore"):
        return None
    if "spans" in record or record.get("answer") == "accept":  # Prodigy.
        marked = _marked(text_of(record), record.get("spans") or [])
        # A yes or no is about one span only.
        is_complete = not (record.get("_is_binary") and marked.spans)
        return marked._replace(is_complete=is_complete, task=record.get("_input_hash"))
    lists = [value for value in record.values() if isinstance(value, list)]
    regions = [item for items in lists for item in items if _is_region(item)]
    given = [record[key] for key in _SPAN_KEYS if key in record]
    if regions or (record.get("annotation_id") and not any(given)):  # Label Studio's JSON-MIN.
        marked = _label_studio_regions(record, regions)
        return marked._replace(task=record.get("id"), is_revision=True)
    text = text_of(record)
    if not given:
        return None
    return _marked(text, next(filter(None, given), []))._replace(usual_unit="utf-16")  # doccano.


def fields_of(record: Any) -> dict[str, Any]:
    """The part of a record that holds its text, and whatever was imported with it."""
    if is_pair(record):
        return {"text": record[0]}
    if not isinstance(record, dict):
        raise InputError(_NO_TEXT)
    is_task = isinstance(record.get("data"), dict) and not isinstance(record.get("text"), str)
    return record["data"] if is_task else record


def text_of(fields: dict[str, Any], values: Sequence[dict[str, Any]] = ()) -> str:
    """Label Studio's projects name the text as they like, so it may be known by its spans."""
    texts = {key: value for key, value in fields.items() if isinstance(value, str)}
    quotes = [_first_word(value.get("text")) for value in values]
    likely = {key: text for key, text in texts.items() if all(quote in text for quote in quotes)}
    likely = {key: text for key, text in (likely or texts).items() if not key.endswith("_at")}
    for key in ("text", "data", *(likely if len(likely) == 1 else ())):
        if key in likely:
            return likely[key]
    raise InputError(
        f'{list(likely)} could each be its text; name it "text"' if likely else _NO_TEXT
    )


def _first_word(quote: Any) -> str:
    return [*quote.replace("\\n", " ").split(), ""][0] if isinstance(quote, str) else ""


def _label_studio_task(task: dict[str, Any]) -> Marked | None:
    """An export always has "annotations", so predictions count only in a file made for import."""
    answers = _objects(next((task[key] for key in _TASK_KEYS if key in task), []))
    answers = [each for each in answers if not (each.get("was_cancelled") or each.get("skipped"))]
    if not answers:
        return None
    answer = max(reversed(answers), key=lambda each: bool(each.get("ground_truth")))
    values = [result.get("value") for result in _objects(answer.get("result", []))]
    if any(isinstance(value, dict) and "startOffset" in value for value in values):
        raise InputError("its spans are placed in HTML or paragraphs; annotate with the Text tag")
    return _label_studio_regions(task["data"], list(filter(_is_region, values)))


def _is_region(value: Any) -> TypeGuard[dict[str, Any]]:
    return isinstance(value, dict) and "start" in value and isinstance(value.get("labels"), list)


def _label_studio_regions(fields: dict[str, Any], values: list[dict[str, Any]]) -> Marked:
    spans = [value | {"label": label} for value in values for label in value["labels"]]
    return _marked(text_of(fields, values), spans)


def _marked(text: str, given: Any) -> Marked:
    if not isinstance(given, list):
        raise InputError(f"its spans must be a list, not {given!r:.60}")
    spans, quotes = [], []
    for span in given:
        if isinstance(span, dict) and span.get("answer", "accept") != "accept":
            continue
        quotes.append(span.get("text") if isinstance(span, dict) else None)
        if isinstance(span, dict) and "start_offset" in span:
            label = span.get("label_name", span.get("label", ""))
            span = [span["start_offset"], span.get("end_offset"), label]
        spans.append(as_span(span))
    return Marked(text, spans, quotes, "characters")


def _objects(items: Any) -> list[dict[str, Any]]:
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise InputError(f"expected a list of objects, not {items!r:.60}")
    return items


# Records to import. Each writer gets a text's fields, its entities and a way to get its tokens.

Tokenize = Callable[[str], list[list[Token]]]


def without_answers(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: fields[key] for key in fields if key not in _ANSWER_KEYS and key[:1] != "_"}


def for_doccano(fields: dict[str, Any], entities: Sequence[Any], _: Tokenize) -> dict[str, Any]:
    units = {at: unit for unit, at in enumerate(positions(fields["text"], "utf-16"))}
    return fields | {"label": [[units[e.start], units[e.end], str(e.label)] for e in entities]}


def for_label_studio(
    fields: dict[str, Any], entities: Sequence[Any], _: Tokenize
) -> dict[str, Any]:
    """The names "label" and "text" are those of its template for named entities."""
    results = [
        {
            "from_name": "label",
            "to_name": "text",
            "type": "labels",
            "value": {"start": e.start, "end": e.end, "text": e.text, "labels": [str(e.label)]},
            "score": e.probability,
        }
        for e in entities
    ]
    return {"data": fields, "predictions": [{"model_version": "pgm_suite", "result": results}]}


def for_prodigy(
    fields: dict[str, Any], entities: Sequence[Any], tokenize: Tokenize
) -> dict[str, Any]:
    """With our tokens, since Prodigy refuses spans that cut its own."""
    text = fields["text"]
    tokens = [token for sentence in tokenize(text) for token in sentence]
    firsts = {token.start: number for number, token in enumerate(tokens)}
    lasts = {token.end: number for number, token in enumerate(tokens)}
    listed = [
        {"text": token.text, "start": token.start, "end": token.end, "id": number}
        | {"ws": text[token.end : token.end + 1].isspace()}
        for number, token in enumerate(tokens)
    ]
    spans = [
        {"start": e.start, "end": e.end, "text": e.text, "label": str(e.label)}
        | {"token_start": firsts[e.start], "token_end": lasts[e.end]}
        for e in entities
    ]
    return fields | {"tokens": listed, "spans": spans}


WRITERS = {"doccano": for_doccano, "label-studio": for_label_studio, "prodigy": for_prodigy}
