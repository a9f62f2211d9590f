"""Telling formats apart: by name when a file is written, and by its first bytes when it is read."""

import os
import re
from pathlib import Path
from typing import NamedTuple, TypeAlias

from pgm_suite.errors import FormatError, InputError

PathLike: TypeAlias = str | os.PathLike[str]

PARQUET_SUFFIXES = (".parquet", ".pq")
TAB_SUFFIXES = (".tsv", ".tab")
FASTA_SUFFIXES = (".fa", ".fasta", ".fna", ".faa", ".fas", ".ffn")
NETWORK_SUFFIXES = (".bif", ".xmlbif", ".bifxml", ".xml", ".xdsl", ".net", ".hugin", ".uai")
RECORD_SUFFIXES = (".json", ".jsonl", ".ndjson", ".json1")  # Early doccano wrote the last.


class Output(NamedTuple):
    """What is to be written, and the endings that are true of it, the usual one first."""

    what: str
    suffixes: tuple[str, ...]


MODEL = Output("a pgm_suite model", (".pgm", ".zip"))
NETWORK = Output("a network", (*MODEL.suffixes, *NETWORK_SUFFIXES))
TABLE = Output("a table", (".csv", *TAB_SUFFIXES, *PARQUET_SUFFIXES, ".txt"))
TEXT = Output("plain text", (".txt",))
JSON = Output("JSON", (".json", ".jsonl", ".ndjson", ".txt"))
JSON_LINES = Output("JSON lines", (".jsonl", ".ndjson", ".txt"))
CONLL = Output("a column file", (".conll", ".conllu", ".conllup", *TAB_SUFFIXES, ".txt"))
HTML = Output("a web page", (".html", ".htm"))
PICTURE = Output("a picture", (".png", ".svg", ".pdf"))

_OURS = (NETWORK, TABLE, JSON, CONLL, HTML, PICTURE)
_OTHERS = """
    .dsl .oobn .dne .neta .dot .gv .graphml .gml
    .yaml .yml .toml .tex .rtf .doc .docx .xls .xlsx .xlsm .xlsb .ods .jpg .jpeg .gif
    .bed .bedgraph .wig .gff .gff3 .gtf .vcf .sam .bam .fastq .fq
    .pkl .pickle .joblib .npy .npz .h5 .hdf5 .nc .mat .rds .rda .rdata .dta .sav .arff
    .feather .arrow .orc .avro .db .sqlite .onnx .pmml .pt .pth .safetensors .crfsuite
    .bz2 .xz .zst .7z .tar .tgz .py .ipynb
"""
# An ending that is not here, such as .out or .model, promises nothing.
_NAMED = {*_OTHERS.split(), *FASTA_SUFFIXES, *(end for kind in _OURS for end in kind.suffixes)}

_SIGNATURES = {
    rb"PK\x03\x04.{26}model\.json": "a pgm_suite model",
    rb"PK\x03\x04.*(xl/work|xl/_rels|opendocument\.spreadsheet)": "an Excel or ODF workbook",
    rb"PK\x03\x04.*word/": "a Word document",
    rb"PK\x03\x04": "a zip archive",
    rb"\xd0\xcf\x11\xe0": "an Excel or Word 97-2003 file",
    rb"\x80[\x02\x03][c(\]}]|\x80[\x04\x05]\x95": "a Python pickle",
    rb"\x93NUMPY": "a NumPy array",
    rb"PAR1\x15": "a Parquet table",
    rb"ARROW1\0": "an Arrow (Feather) table",
    rb"\x89HDF\r": "an HDF5 file",
    rb"SQLite format 3\0": "an SQLite database",
    rb"lCRF....FOMC": "a CRFsuite model",
    rb"(RDX[23]\n)?X\n\0\0\0": "an R data file",
    rb"MATLAB \d\.\d MAT-file": "a MATLAB file",
    rb"%PDF-\d": "a PDF document",
    rb"\x89PNG|\xff\xd8\xff": "a picture",
    rb"\x1f\x8b": "a gzip file with no .gz in its name",
    rb"BZh\d1AY&SY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf": "a bzip2, xz, zstd or 7z archive",
}
HEAD_SIZE = 2**14
"""Enough of a file's start to reach the names of a workbook's parts."""
# The opening of an object or of a nested list. A line of a column file may be a bare "{" or "[".
_JSON = r'[\s\[]{0,99}(\{\s*"[^"\n]*"\s*:|\[\s*("[^"\n]*"|-?[\d.]+)\s*,\s*["\d-])'


def format_suffix(path: PathLike) -> str:
    """The ending that names a file's format: ".bif" for "Alarm.BIF.gz"."""
    return Path(os.fspath(path).lower().removesuffix(".gz")).suffix


def is_gzipped(path: PathLike) -> bool:
    return os.fspath(path).lower().endswith(".gz")


def check_name(path: PathLike, writes: Output) -> None:
    """Refuse a name that promises a format other than the one that would be written."""
    suffix = format_suffix(path)
    is_archive = writes is MODEL or (writes is NETWORK and suffix not in NETWORK_SUFFIXES)
    suffix = ".gz" if is_archive and is_gzipped(path) else suffix
    if writes is PICTURE and suffix not in writes.suffixes:  # The name alone picks its format.
        raise InputError(f"{path}: a picture's name must end in .png, .svg or .pdf")
    if suffix == ".gz" or (suffix in _NAMED and suffix not in writes.suffixes):
        raise InputError(
            f"{path}: this would be {writes.what}, not a {suffix} file; "
            f"end the name in {writes.suffixes[0]}"
            + (", or add --json" if suffix == ".json" and writes in (TABLE, TEXT) else "")
        )


def binary_format(head: bytes) -> str | None:
    """What a file is, such as "a zip archive", if its first bytes say so."""
    head = head[:HEAD_SIZE]
    return next((name for mark, name in _SIGNATURES.items() if re.match(mark, head, re.S)), None)


def refuse_json(path: PathLike, text: str, wanted: str) -> None:
    """JSON splits into words and cells without complaint, so readers of those check for it."""
    if re.match(_JSON, text):
        raise FormatError(path, f"it is JSON or JSON lines, not {wanted}")
