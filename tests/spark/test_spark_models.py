"""What a model adds to a frame, and the members that answer for one sequence."""

import itertools
import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pgm_suite import CRF, HMM, Tagger
from pgm_suite import spark as ml
from pgm_suite.emissions import Gaussian, GaussianMixture, Poisson
from pgm_suite.errors import InputError, ModelError
from pgm_suite.text.templates import DEFAULT_TEMPLATES

START, MOVES, TABLE = [0.6, 0.4], [[0.7, 0.3], [0.41, 0.59]], [[0.9, 0.1, 0], [0.2, 0.8, 0]]
DAYS = ["dry", "wet", "wet", "dry"]
SENTENCES = [["Bo", "visited", "Port", "Ash"], ["Ann", "met", "Bo"], ["in", "Port", "Ash"]]
TAGS = [["B-PER", "O", "B-LOC", "I-LOC"], ["B-PER", "O", "B-PER"], ["O", "B-LOC", "I-LOC"]]


@pytest.fixture
def weather(session_on):
    local = HMM.from_params(START, MOVES, TABLE, ["sun", "rain"], ["dry", "wet", "frogs"])
    return ml.HMMModel.fromLocal(local)


def every_path(days):
    """(probability, path) by enumeration, best first."""
    found = []
    for path in itertools.product([0, 1], repeat=len(days)):
        moves = math.prod(MOVES[a][b] for a, b in itertools.pairwise(path))
        shown = math.prod(TABLE[s][day == "wet"] for s, day in zip(path, days, strict=True))
        found.append((START[path[0]] * moves * shown, [["sun", "rain"][s] for s in path]))
    return sorted(found, reverse=True)


def test_columns_agree_with_enumeration(frame, weather):
    weather.setNumPaths(5).setMarginCol("margin").setMarginalsCol("marginals")
    (row,) = weather.transform(frame([(7, DAYS)], "id int, features array<string>")).collect()
    paths = every_path(DAYS)
    total = sum(weight for weight, _ in paths)
    assert (row.id, row.features, row.prediction) == (7, DAYS, paths[0][1])
    # Some paths tie, so each is checked by its own score.
    weights = {tuple(path): weight for weight, path in paths}
    found = {tuple(one.path): math.exp(one.score) for one in row.rawPrediction}
    assert_allclose(list(found.values()), [weights[path] for path in found])
    assert len(found) == 5
    assert_allclose([one.score for one in row.rawPrediction], np.log([w for w, _ in paths[:5]]))
    assert_allclose([row.probability, row.margin], [paths[0][0] / total, math.log(total)])
    sunny = [sum(w for w, path in paths if path[step] == "sun") / total for step in range(4)]
    assert_allclose(np.array(row.marginals)[:, 0], sunny)

    assert weather.decode(DAYS) == weather.raw2prediction(row.rawPrediction[::-1]) == row.prediction
    assert weather.decodeRaw(DAYS) == [tuple(one) for one in row.rawPrediction]
    assert weather.getMargin(DAYS) == row.margin


def test_no_row_is_dropped(frame, weather):
    rows = [None, [], ["dry", "frogs"], ["dry", None], DAYS, ["dry"]]
    data = frame([(row,) for row in rows], "features array<string>", 2)
    found = weather.setMarginCol("margin").setThreshold(0.5).transform(data).collect()
    null, empty, impossible, gap, doubtful, sure = (tuple(row)[1:] for row in found)
    assert null == (None, None, None, None)
    assert empty == ([], [(0.0, [])], 1.0, 0.0)
    assert impossible == (None, None, None, -math.inf)
    assert gap[0] == ["sun", "sun"]
    assert gap[3] == pytest.approx(math.log(0.6 * 0.9 + 0.4 * 0.2))
    assert (doubtful[0], doubtful[2] < 0.5, sure[0]) == (None, True, ["sun"])


def test_predictions_keep_the_type_of_the_labels(frame):
    data = frame([([10, 20, 20], [-5, 7, 7])], "features array<bigint>, label array<smallint>")
    result = ml.HiddenMarkovModel(rawPredictionCol="", probabilityCol="").fit(data).transform(data)
    assert result.dtypes[2:] == [("prediction", "array<smallint>")]
    assert result.first().prediction == [-5, 7, 7]


def test_messages_and_statistics(weather):
    local = weather.toLocal()
    assert (weather.numClasses, weather.numFeatures, weather.getOrder()) == (2, 3, 1)
    assert_allclose(weather.initialProb.toArray(), START)
    assert_allclose(weather.transitionProb.toArray(), MOVES)
    assert_allclose(weather.emissionProb.toArray(), TABLE)
    emissions = weather.precomputeEmission(DAYS)
    assert_allclose(np.exp(emissions), np.array(TABLE).T[[0, 1, 1, 0]])
    assert_allclose(weather.forward(emissions), local.filter(DAYS))
    gammas = weather.forward(emissions) * weather.backward(emissions.tolist())
    gammas /= gammas.sum(axis=1, keepdims=True)
    assert_allclose(gammas, local.predict_proba(DAYS))
    counts = weather.getEmissionStats(DAYS, gammas).toArray()
    assert_allclose(counts.T, [gammas[0] + gammas[3], gammas[1] + gammas[2], [0, 0]])
    for wrong in ([[0.0]], [[0.0, math.nan]], [[0.0, 0.0], [0.0]]):
        with pytest.raises(InputError, match="2 numbers"):
            weather.forward(wrong)
    with pytest.raises(InputError, match="4 steps and 3 rows"):
        weather.getEmissionStats(DAYS, gammas[:3])


def test_gaussian_statistics(session_on):
    from pyspark.ml.linalg import DenseMatrix

    means, gammas = np.array([[0.0, 1.0], [2.0, 5.0]]), np.array([[0.9, 0.1], [0.4, 0.6], [0, 1]])
    values = np.array([[0.5, 1.0], [1.0, 3.0], [2.0, 7.0]])
    features = DenseMatrix(3, 2, values.flatten("F"))
    single = ml.HMMModel.fromLocal(HMM.from_params(START, MOVES, Gaussian(means, np.ones((2, 2)))))
    gaps = values[:, np.newaxis] - means
    sums = np.hstack([np.einsum("tk,tkd->kd", gammas, gaps**power) for power in range(3)])
    assert_allclose(single.getEmissionStats(features, gammas).toArray(), sums)

    full = ml.HMMModel.fromLocal(HMM.from_params(START, MOVES, Gaussian(means, [np.eye(2)] * 2)))
    padded = np.concatenate([gaps, np.ones((3, 2, 1))], axis=2)
    found = full.getEmissionStats(features, gammas).toArray().reshape(2, 3, 3)
    assert_allclose(np.tril(found), np.tril(np.einsum("tk,tki,tkj->kij", gammas, padded, padded)))

    twice = GaussianMixture([[0.5, 0.5]] * 2, np.stack([means] * 2, axis=1), np.ones((2, 2, 2)))
    mixture = ml.GaussianHMMModel.fromLocal(HMM.from_params(START, MOVES, twice))
    half = np.column_stack([gammas.sum(axis=0), sums]) / 2
    assert_allclose(mixture.getEmissionStats(features, gammas).toArray(), np.hstack([half, half]))


def test_an_estimator_and_its_model_pickle(weather):
    estimator = ml.HiddenMarkovModel(initialModel=weather.setNumPaths(2))
    copy = pickle.loads(pickle.dumps(estimator)).getInitialModel()
    assert copy.decodeRaw(DAYS) == weather.decodeRaw(DAYS)


def test_what_spark_cannot_hold_is_refused(weather):
    with pytest.raises(ModelError, match="not poisson"):
        ml.GaussianHMMModel.fromLocal(HMM.from_params(START, MOVES, Poisson([1, 2])))
    with pytest.raises(ModelError, match="not categorical"):
        ml.GaussianHMMModel.fromLocal(weather.toLocal())
    with pytest.raises(ModelError, match="all strings or all 64-bit integers"):
        ml.HMMModel.fromLocal(HMM.from_params(START, MOVES, TABLE, [(0, 1), (1, 1)]))
    with pytest.raises(InputError, match=r"expected a fitted pgm_suite\.CRF"):
        ml.CRFModel.fromLocal(weather.toLocal())


def assert_tags_like(model, local, X, data):
    rows = model.setMarginCol("margin").setMarginalsCol("marginals").transform(data).collect()
    assert [row.prediction for row in rows] == local.predict(X)
    for row, ranked, marginals in zip(
        rows, local.decode(X, 3), local.predict_proba(X), strict=True
    ):
        assert [one.path for one in row.rawPrediction] == [path for path, _ in ranked]
        logs = [one.score - row.margin for one in row.rawPrediction]
        assert_allclose(logs, [log for _, log in ranked], atol=1e-5)
        assert row.probability == pytest.approx(math.exp(ranked[0][1]), rel=1e-5)
        assert_allclose(np.reshape(row.marginals, marginals.shape), marginals, atol=1e-5)
    assert model.decode(X[0]) == rows[0].prediction


@pytest.mark.parametrize("kind", ["crf", "hmm"])
def test_a_tagger(frame, kind, tmp_path):
    local = Tagger(kind).fit(SENTENCES * 3, TAGS * 3)
    model, X = ml.TextTaggerModel.fromLocal(local), [*SENTENCES, [], ["Ann", "left", "Elm"]]
    if kind == "crf":
        model.save(str(tmp_path / "model"))
        model = ml.TextTaggerModel.load(str(tmp_path / "model"))
    assert isinstance(model, ml.MarginalTaggingModel)
    assert_tags_like(model, local, X, frame([(x,) for x in X], "features array<string>"))


@pytest.mark.parametrize(
    ("token_type", "token"),
    [
        ("array<string>", lambda word: [word, f"ends {word[-1]}"]),
        ("map<string,double>", lambda word: {word: 1.0, "size": len(word) / 4}),
        (
            "struct<word:string,title:boolean,size:int>",
            lambda word: {"word": word, "title": word.istitle(), "size": len(word)},
        ),
        ("array<double>", lambda word: [len(word) / 4, float(word.istitle())]),
    ],
)
def test_a_crf(frame, token_type, token):
    X = [list(map(token, sentence)) for sentence in SENTENCES]
    local = CRF().fit(X, TAGS)
    data = frame([(x,) for x in X], f"features array<{token_type}>")
    assert_tags_like(ml.CRFModel.fromLocal(local), local, X, data)


def test_a_crf_with_a_feature_function(frame, tmp_path):
    def features(step, previous, label, words):
        return {(label, words[step]): 1.0, (previous, label, len(words[step])): 0.5}

    local = CRF(feature_function=features).fit(SENTENCES, TAGS)
    data = frame([(x,) for x in SENTENCES], "features array<string>")
    ml.CRFModel.fromLocal(local).save(str(tmp_path / "model"))
    model = ml.CRFModel.load(str(tmp_path / "model"))
    with pytest.raises(InputError, match="holds no code"):
        model.transform(data)
    assert_tags_like(model.setFeatureFunction(features), local, SENTENCES, data)


def test_a_tagger_with_a_function_of_vectors(frame, tmp_path):
    def encode(sentences):
        return [[[len(word), word.istitle()] for word in words] for words in sentences]

    local = Tagger(vectors=encode).fit(SENTENCES, TAGS)
    data = frame([(x,) for x in SENTENCES], "features array<string>")
    model = ml.TextTaggerModel.fromLocal(local)
    assert model.toLocal().decode(SENTENCES) == local.decode(SENTENCES)
    model.save(str(tmp_path / "model"))
    model = ml.TextTaggerModel.load(str(tmp_path / "model"))
    with pytest.raises(InputError, match="holds no code"):
        model.transform(data)
    assert_tags_like(model.setVectors(encode), local, SENTENCES, data)


def test_collected_structs_are_read_by_name(frame):
    X = [[{"word": word, "size": len(word)} for word in sentence] for sentence in SENTENCES]
    pairs = [[(word, word[0]) for word in sentence] for sentence in SENTENCES]
    for model, tokens, kind in [
        (ml.CRFModel.fromLocal(CRF().fit(X, TAGS)), X, "word:string,size:int"),
        (ml.TextTaggerModel.fromLocal(Tagger().fit(pairs, TAGS)), pairs, "word:string,a:string"),
    ]:
        data = frame([(tokens[0],)], f"features array<struct<{kind}>>")
        row = model.setMarginCol("margin").transform(data).first()
        assert model.decode(row.features) == row.prediction == TAGS[0]
        assert model.getMargin(row.features) == row.margin == model.getMargin(tokens[0])


def test_numbers_match_symbols_that_spell_them(frame):
    for symbols, given, kind in [([1, 2, 3], ["1", "2"], "string"), (list("123"), [1, 2], "int")]:
        local = HMM.from_params(START, MOVES, TABLE, symbols=symbols)
        model = ml.HMMModel.fromLocal(local, marginCol="margin")
        row = model.transform(frame([(given,)], f"features array<{kind}>")).first()
        assert row.margin == local.score(symbols[:2])
    numbered = ml.HMMModel.fromLocal(HMM().fit([[1, 2]], [["a", "b"]]))
    with pytest.raises(Exception, match=r"position 0 of the row .*'dry' is not a number"):
        numbered.transform(frame([(DAYS,)], "features array<string>")).collect()


def test_predictions_have_room_for_every_state(frame):
    data = frame([(["x", "y"], [1, 2])], "features array<string>, label array<tinyint>")
    model = ml.HiddenMarkovModel(labelCol="label", states=[1, 2, 300]).fit(data)
    assert model.transform(data).first().prediction == [1, 2]


def test_nothing_handed_in_or_out_shares_state_with_a_model(weather):
    before = weather.decodeRaw(DAYS)
    for names in (weather.labels, weather.vocabulary, weather.toLocal().symbols):
        names.reverse()
    for table in (weather.initialProb, weather.transitionProb, weather.emissionProb):
        table.values[:] = 0
    assert weather.decodeRaw(DAYS) == before
    assert weather.toLocal().symbols == weather.vocabulary

    estimator = ml.HiddenMarkovModel(states=(states := ["a", "b"]))
    states.clear()
    estimator.getStates().clear()
    assert estimator.getStates() == ["a", "b"]

    tagger = Tagger(templates=list(DEFAULT_TEMPLATES)).fit(SENTENCES, TAGS)
    model = ml.TextTaggerModel.fromLocal(tagger)
    tagger.templates.clear()
    model.toLocal().templates.clear()
    assert model.toLocal().templates == list(DEFAULT_TEMPLATES)


def test_without_arrow_udf_nulls_and_long_integers_are_kept(frame, monkeypatch):
    """As on Spark 3.5 and 4.0, whose functions take pandas."""
    from pyspark.ml.linalg import Matrices

    monkeypatch.delattr("pyspark.sql.functions.arrow_udf", raising=False)
    names = [2**60, 2**60 + 1]
    table = [[0.9, 0.1], [0.2, 0.8]]
    symbols = HMM.from_params(START, MOVES, table, names, names)
    rows = [[names[1], None, names[1], names[0]], None, []]
    data = frame([(row,) for row in rows], "features array<long>")
    found = ml.HMMModel.fromLocal(symbols).transform(data).collect()
    assert [row.prediction for row in found] == [symbols.predict(rows[0]), None, []]
    assert found[0].rawPrediction[0].path == found[0].prediction
    assert found[1].probability is None

    numbers = HMM.from_params(START, MOVES, Gaussian([[3, 3], [5, 5]], [1.0, 1.0]))
    steps = np.array([[3.0, np.nan], [np.nan, np.nan], [5.0, 5.5]])
    matrix = Matrices.dense(3, 2, steps.flatten("F"))
    model = ml.HMMModel.fromLocal(numbers, marginCol="margin")
    for row, schema in [
        ([[3.0, None], None, [5.0, 5.5]], "features array<array<double>>"),
        (matrix, ["features"]),
    ]:
        found = model.transform(frame([(row,), (None,)], schema)).select("margin").collect()
        assert [one.margin for one in found] == [pytest.approx(numbers.score(steps)), None]
