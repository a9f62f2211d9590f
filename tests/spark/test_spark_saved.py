"""Pipelines that earlier code saved, which every release must open. Never write them again."""

from pathlib import Path

import pytest

from pgm_suite import spark as ml

SAVED = Path(__file__).parents[1] / "saved" / "spark"
DAYS = "array<string>", ["dry", "wet", "wet"]
LEVELS = "array<double>", [0.1, 5.2, 4.9]
WORDS = "array<string>", ["the", "dog", "naps"]
TOKENS = "array<map<string,string>>", [{"word": "a"}, {"word": "cat"}]


def one_row(frame, features):
    kind, steps = features
    return frame([(steps,)], f"features {kind}")


@pytest.mark.parametrize(
    ("name", "class_name", "features", "path", "total"),
    [
        ("multinomial_hmm_model", "MultinomialHMMModel", DAYS, "rain rain rain", -2.614218),
        ("gaussian_hmm_model", "GaussianHMMModel", LEVELS, "low high high", -6.005639),
        ("mixture_hmm_model", "GaussianHMMModel", LEVELS, "low high high", -6.580065),
        ("autoregression_model", "HMMModel", LEVELS, "high high high", 0.506621),
        ("text_tagger_model", "TextTaggerModel", WORDS, "D N V", 3.397477),
        ("crf_model", "CRFModel", TOKENS, "D N", 3.496281),
    ],
)
def test_a_saved_model_answers_as_it_did(frame, name, class_name, features, path, total):
    from pyspark.ml import PipelineModel

    pipeline = PipelineModel.load(str(SAVED / name))
    assert type(pipeline.stages[0]) is getattr(ml, class_name)
    row = pipeline.transform(one_row(frame, features)).select("path", "total").first()
    assert (row.path, row.total) == (path.split(), pytest.approx(total, abs=1e-6))


@pytest.mark.filterwarnings("ignore:the fit has not converged")
def test_a_saved_estimator_fits_as_it_did(frame):
    from pyspark.ml import Pipeline

    data = one_row(frame, DAYS)
    fitted = Pipeline.load(str(SAVED / "hidden_markov_model")).fit(data)
    row = fitted.transform(data).select("path", "total").first()
    assert (row.path, row.total) == (["sun", "rain", "rain"], pytest.approx(-0.951047, abs=1e-6))


def test_a_saved_estimator_keeps_its_free_start(frame, tmp_path):
    data = one_row(frame, ("array<double>", [0.1, -0.2, 0.3, 5.2, 4.9, 5.1, 0.0, 0.2]))
    ml.HiddenMarkovModel.load(str(SAVED / "baum_welch_estimator")).save(str(tmp_path / "again"))
    model = ml.HiddenMarkovModel.load(str(tmp_path / "again")).fit(data)
    assert model.initialProb.toArray() == pytest.approx([1, 0], abs=1e-9)
    assert model.getMargin([0.1, 5.2]) == pytest.approx(0.039302, abs=1e-6)

    ml.HiddenMarkovModel().save(str(tmp_path / "new"))
    assert ml.HiddenMarkovModel.load(str(tmp_path / "new")).getStart() == "auto"


def test_a_saved_evaluator_is_found_by_the_class_that_it_names(spark):
    from pyspark.ml.util import DefaultParamsReader

    evaluator = DefaultParamsReader.loadParamsInstance(
        str(SAVED / "sequence_evaluator"), spark.sparkContext
    )
    assert type(evaluator) is ml.SequenceEvaluator
    assert (evaluator.getMetricName(), evaluator.getPredictionCol()) == ("sequenceAccuracy", "path")
