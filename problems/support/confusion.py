"""The confusion matrix that the text problems draw."""

from typing import TYPE_CHECKING

from pgm_suite.text.evaluation import Evaluation

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def draw_confusion(scores: Evaluation) -> "Figure":
    from pgm_suite.plots.sequences import plot_matrix

    labels = scores.labels
    return plot_matrix(scores.confusion, labels, labels, row_title="true", column_title="predicted")
