"""A file that is not what `save` wrote is refused in one line, and nothing in it is run."""

import hashlib
import json
import pickle
import random
import sys

import pytest
from model_records import FIXTURES

import elmwood
from elmwood._io.model_files import container
from elmwood._io.model_files.migrations import FORMAT

FOLDER = FIXTURES / f"format{FORMAT}"
GOOD = (FOLDER / "ELMClassifier.elm").read_bytes()


@pytest.fixture
def load(tmp_path):
    def load_bytes(data):
        (tmp_path / "bad.elm").write_bytes(data)
        return elmwood.load(tmp_path / "bad.elm")

    return load_bytes


def refused(cause):
    return pytest.raises(ValueError, match=rf"\ACannot load [^\n]*bad\.elm: .*({cause}).*\.\Z")


def rewritten(change, data=GOOD, **header_changes):
    """Edit a file's JSON and give it a valid checksum, following only the documented format."""
    signature, header, document, rest = data.split(b"\n", 3)
    change(document := json.loads(document))
    text = json.dumps(document).encode() + b"\n"
    header = json.loads(header) | {"json_bytes": len(text)} | header_changes
    body = b"\n".join([signature, json.dumps(header).encode(), text + rest[:-32]])
    return body + hashlib.sha256(body).digest()


def fields_of(document, tag):
    return next(each["fields"] for each in document["objects"] if each["type"] == tag)


def test_the_documented_format_is_the_real_one(load):
    assert load(rewritten(lambda document: None)).classes_.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"a,b\n1,2\n", "not an elmwood model"),
        (pickle.dumps(elmwood.ELMRegressor()), "not an elmwood model"),
        (GOOD + b"\n", "altered"),
        (container.SIGNATURE + b"[" * 5000, "malformed"),
        (rewritten(lambda document: None, array_bytes=2**60), "cut short"),
        (rewritten(lambda document: None, format=0), "never a format 0"),
    ],
    ids=["empty", "table", "pickle", "longer", "endless header", "huge", "format 0"],
)
def test_other_files(data, cause, load):
    with refused(cause):
        load(data)


def test_a_newer_file_names_both_versions(load):
    header = json.dumps({"format": FORMAT + 1, "elmwood": "9.1"}).encode()
    with refused(f"format {FORMAT + 1}, from elmwood 9.1.*{elmwood.__version__}.*format {FORMAT}"):
        load(container.SIGNATURE + header + b"\nanything at all")


def test_any_cut_and_any_changed_bit_is_noticed(load):
    rng = random.Random(0)
    for place in [*range(1, 100), *rng.sample(range(len(GOOD)), 100), len(GOOD) - 1]:
        with refused("cut short"):
            load(GOOD[:place])
        changed = bytearray(GOOD)
        changed[place] ^= 1 << rng.randrange(8)
        with refused("checksum" if place >= 100 else ""):
            load(changed)


def test_too_much_json_is_neither_read_nor_written(load, monkeypatch, tmp_path):
    model = load(GOOD)
    monkeypatch.setattr(container, "MAX_JSON_BYTES", 100)
    with refused("the limit is 100"):
        load(GOOD)
    with pytest.raises(ValueError, match="the limit is 100"):
        elmwood.save(model, tmp_path / "bad.elm")
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [GOOD]


def test_a_tag_is_never_imported(load):
    with refused("'tabnanny:check', which this release does not know"):
        load(rewritten(lambda document: document["objects"][0].update(type="tabnanny:check")))
    assert "tabnanny" not in sys.modules


def doubling(document):
    document["objects"] = [{"type": "HiddenLayer", "parameters": {}, "attributes": {}}] + [
        {"type": "HiddenLayer", "parameters": {"width": [{"object": k}] * 2}, "attributes": {}}
        for k in range(60)
    ]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda d: d["arrays"][0].update(dtype="|O"), "the type '.O'"),
        (lambda d: d["arrays"][0].update(shape=[10**6, 10**6]), "larger than the file"),
        (lambda d: d["arrays"][0].update(shape=[-1]), "not a count"),
        (lambda d: d["objects"][-1]["attributes"].update(predict=1), "predict, which is not data"),
        (lambda d: d["objects"][-1]["attributes"].update(__class__=1), "not data"),
        (lambda d: fields_of(d, "layer").update(scaler={"object": 10**4}), "missing"),
        (lambda d: fields_of(d, "layer").update(counts=[3]), "do not fit together"),
        (lambda d: d["objects"].insert(len(d["objects"]), d["objects"][0]), "no estimator"),
        (doubling, "more than 100,000,000 values"),
    ],
)
def test_malformed_contents_behind_a_valid_checksum(change, cause, load):
    with refused(cause):
        load(rewritten(change))


def test_indices_that_compiled_code_would_trust_are_checked(load):
    def narrow(document):
        fields_of(document, "sparse")["shape"]["tuple"][1] = 1

    def overrun(document):
        state = dict(fields_of(document, "random_state")["state"]["dict"])["state"]
        state["dict"].append(["pos", 10**6])

    def cache(document):
        document["objects"][-1]["parameters"]["memory"] = "pickles"

    for change, name, cause in [
        (narrow, "UnsupervisedELM", "malformed"),
        (overrun, "Pipeline", "outside its buffer"),
        (cache, "Pipeline", "Pipeline.memory"),
    ]:
        with refused(cause):
            load(rewritten(change, (FOLDER / f"{name}.elm").read_bytes()))


def slots_in(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from slots_in(value[key])


def test_fuzzed_json_either_loads_or_is_refused_in_one_line(load):
    rng, files = random.Random(0), [path.read_bytes() for path in sorted(FOLDER.glob("*.elm"))]
    junk = [None, True, -1, 0, 3, 2**70, 0.5, "", "a\nb", "<U9", "layer", [], [[]], {}]
    junk += [{tag: each} for tag in ("array", "object", "scalar", "dict", "date") for each in junk]

    def spoil(document):
        holder, key = rng.choice(list(slots_in(document)))
        if rng.random() < 0.2:
            del holder[key]
        else:
            holder[key] = rng.choice(junk)

    messages = []
    for _ in range(1000):
        try:
            load(rewritten(spoil, rng.choice(files)))
        except container.ModelFileError as error:
            messages.append(str(error))
    assert len(messages) > 500
    assert all(message.isprintable() for message in messages)


def test_a_decimal_too_large_to_convert_is_refused_at_once(load):
    def inflate(document):
        fields_of(document, "sparse")["shape"] = {"tuple": [30, {"decimal": "1e999999999"}]}

    with refused("out of range"):
        load(rewritten(inflate, (FOLDER / "linear_map.elm").read_bytes()))
