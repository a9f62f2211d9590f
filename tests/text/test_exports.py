import json
import zipfile

import pytest

from pgm_suite import read_spans
from pgm_suite.errors import FormatError, InputError

TEXT = "Bo left Oslo"
SPANS = [(0, 2, "PER"), (8, 12, "LOC")]
REGIONS = [{"start": a, "end": b, "text": TEXT[a:b], "labels": [kind]} for a, b, kind in SPANS]
RESULTS = [{"type": "labels", "value": region} for region in REGIONS]
OFFSETS = [{"id": 7, "label": kind, "start_offset": a, "end_offset": b} for a, b, kind in SPANS]
OBJECTS = [{"start": a, "end": b, "label": kind} for a, b, kind in SPANS]


@pytest.fixture(params=["lines", "list"])
def read(request, tmp_path):
    def read(*records, **options):
        lines = "\r\n".join(map(json.dumps, records))
        text = lines if request.param == "lines" else json.dumps(records, indent=1)
        (tmp_path / "export").write_text(text, "utf-8-sig")
        return read_spans(tmp_path / "export", **options)

    return read


@pytest.mark.parametrize(
    "record",
    [
        {"id": 1, "text": TEXT, "label": SPANS, "Comments": []},
        {"id": 1, "data": TEXT, "label": SPANS[::-1] + SPANS},
        {"text": TEXT, "labels": [[0, 3.0, " PER "], [7, 12, "LOC"]]},
        {"text": TEXT, "entities": OFFSETS, "relations": []},
        {"text": TEXT, "label": SPANS, "annotator": "bo", "answer": "Oslo", "data": {"page": 2}},
        {"text": TEXT, "entities": SPANS, "cats": ["travel"]},
        {
            "text": TEXT,
            "annotations": [o | {"label": 3, "label_name": o["label"]} for o in OFFSETS],
        },
        {"text": TEXT, "spans": OBJECTS, "answer": "accept", "label": "PER"},
        {"text": TEXT, "spans": [*OBJECTS, {"start": 3, "end": 7, "answer": "reject"}]},
        {"data": {"note": TEXT, "source": "mail"}, "annotations": [{"result": RESULTS}]},
        {"data": {"text": TEXT}, "completions": [{"result": [*RESULTS, {"type": "relation"}]}]},
        {"data": {"text": TEXT}, "predictions": [{"result": RESULTS}]},
        {
            "data": {"text": TEXT},
            "annotations": [
                {"result": [*RESULTS, {"value": {"choices": ["fine"]}}], "ground_truth": True},
                {"result": []},
            ],
        },
        {
            "data": {"text": TEXT},
            "annotations": [{"result": []}, {"result": RESULTS}, {"was_cancelled": True}],
        },
        {"note": TEXT, "ner": REGIONS, "annotator": 1, "annotation_id": 4, "created_at": "2024"},
        [TEXT, {"entities": SPANS}],
    ],
)
def test_each_form_of_record(read, record):
    assert read(record, record) == [(TEXT, {"entities": SPANS})] * 2


def test_what_nobody_annotated_is_not_read_as_having_no_entities(read):
    left_out = [
        {"text": TEXT, "spans": OBJECTS, "answer": "reject"},
        {"text": TEXT, "answer": "ignore"},
        {"data": {"text": TEXT}, "annotations": [], "predictions": [{"result": RESULTS}]},
        {"data": {"text": TEXT}, "annotations": [{"result": [], "was_cancelled": True}]},
        {"text": TEXT},
    ]
    empty = [
        {"text": "no", "answer": "accept", "label": "PER"},
        {"text": "no", "label": []},
        {"data": {"text": "no"}, "annotations": [{"result": []}]},
        {"text": "no", "annotator": 1, "annotation_id": 2},
    ]
    assert read(*left_out, *empty) == [("no", {"entities": []})] * 4
    with pytest.raises(FormatError, match="none of its records is annotated"):
        read(*left_out)


def test_a_yes_to_one_span_leaves_the_rest_unknown(read):
    record = {"text": TEXT, "spans": OBJECTS[:1], "answer": "accept", "_is_binary": True}
    assert read(record) == [(TEXT, {"entities": [(0, 2, "PER"), (2, 12, None)]})]


@pytest.mark.parametrize(
    ("opening", "length"),
    [("😀😀 ", 3), ("😀😀 ", 5), ("👩\u200d👧🇫🇷 ", 3), ("a\r\nb\r\n", 4), ("e\u0301e\u0301 ", 3)],
)
def test_offsets_are_in_the_unit_that_fits(read, opening, length):
    text, expected = f"{opening}{TEXT} today, by train", ["Bo", "Oslo"]
    spans = [(a + length, b + length, kind) for a, b, kind in SPANS]
    regions = [r | {"start": a, "end": b} for r, (a, b, _) in zip(REGIONS, spans, strict=True)]
    task = {"data": {"text": text}, "annotations": [{"result": [{"value": r} for r in regions]}]}
    for record in ({"text": text, "label": spans}, task):
        ((_, found),) = read(record)
        assert [text[a:b] for a, b, _ in found["entities"]] == expected


def test_where_the_words_do_not_tell_the_unit_the_tool_does(read):
    text = "😀北京上海"
    doccano, prodigy = {"label": [[2, 4, "X"]]}, {"spans": [{"start": 2, "end": 4, "label": "X"}]}
    assert read({"text": text} | doccano)[0][1]["entities"] == [(1, 3, "X")]
    assert read({"text": text} | prodigy)[0][1]["entities"] == [(2, 4, "X")]
    assert read({"text": text} | doccano, offsets="characters")[0][1]["entities"] == [(2, 4, "X")]
    with pytest.raises(InputError, match="offsets must be"):
        read({"text": text} | doccano, offsets="bytes")


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"label": [[0, 7, "A"], [3, 12, "B"]]}, r"0-7 A \('Bo left'\) and 3-12 B .* overlap"),
        ({"label": [[0, 2, "A"], [0, 2, "B"]]}, "overlap"),
        ({"label": [[8, 13, "A"]]}, "do not fit its 12 characters"),
        ({"label": [[3, 3, "A"]]}, "is empty"),
        ({"label": [[2, 3, "A"]]}, "only spaces"),
        ({"label": ["positive"]}, "a span must be"),
        ({"label": [[0, "2", "A"]]}, "a span must be"),
        ({"label": "positive"}, "must be a list"),
        ({"spans": [OBJECTS[0] | {"text": "Al"}]}, "quotes 'Al', and its offsets give 'Bo'"),
        ({"text": None, "tokens": ["Bo"]}, 'no "text"'),
        ({"text": None, "data": {"text": TEXT}, "annotations": 3}, "list of objects"),
    ],
)
def test_a_bad_record_is_named(read, record, message):
    with pytest.raises(FormatError, match=rf"record 2 \(id 41\): .*{message}"):
        read({"text": TEXT, "label": []}, {"id": 41, "text": TEXT} | record)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n", "empty"),
        ('{"text": "a"}\n\n{"text": ', "line 3: it is not JSON"),
        ("Bo B", "not JSON"),
    ],
)
def test_a_bad_file_is_named(tmp_path, content, message):
    (tmp_path / "export").write_text(content)
    with pytest.raises(FormatError, match=message):
        read_spans(tmp_path / "export")


def test_records_of_one_text_are_merged(read):
    def asked(*spans, **more):
        return {"text": TEXT, "_input_hash": -5, "spans": spans, "answer": "accept"} | more

    (person, place), whole = OBJECTS, [(TEXT, {"entities": SPANS})]
    wrong = {"start": 3, "end": 12, "label": "ORG"}
    assert read(asked(person, wrong), asked(place), asked(wrong, answer="reject")) == whole
    questions = [asked(span, _is_binary=True) for span in OBJECTS]
    assert read(*questions)[0][1]["entities"] == [SPANS[0], (2, 8, None), SPANS[1]]
    assert len(read(asked(person), asked(place, _input_hash=6))) == 2
    answers = [
        {"text": TEXT, "id": 3, "annotation_id": number, "label": regions}
        for number, regions in enumerate([REGIONS, REGIONS[:1]], 1)
    ]
    assert read(*answers) == [(TEXT, {"entities": SPANS[:1]})]


def test_doccanos_zip_has_a_file_for_each_user(tmp_path):
    path = tmp_path / "export.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for user, spans in {"admin": SPANS[:1], "bo": SPANS[1:], "cy": []}.items():
            archive.writestr(f"{user}.jsonl", json.dumps({"id": 1, "text": TEXT, "label": spans}))
        archive.writestr("unknown.jsonl", "")
        archive.writestr("__MACOSX/._bo.jsonl", b"\0\5")
    assert read_spans(path) == [(TEXT, {"entities": SPANS})]
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(FormatError, match="cannot be read as a zip"):
        read_spans(path)
