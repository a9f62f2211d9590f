"""What a user would write with statsmodels for `hmm fit`: MODEL INPUT OUTPUT."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from statsmodels.tsa.regime_switching.markov_autoregression import MarkovAutoregression
from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression


def covariate(x, y):
    terms = np.column_stack([np.ones(len(x)), x])
    return MarkovRegression(y, 2, exog_tvtp=terms).fit(cov_type="none")


def hamilton(_x, y):
    return MarkovAutoregression(y, 2, order=2, switching_ar=False).fit(cov_type="none")


def regression(x, y):
    fitted = MarkovRegression(y, 2, exog=x).fit()
    print(fitted.summary())
    return fitted


if __name__ == "__main__":
    name, path, output = sys.argv[1:]
    frame = pd.read_csv(path)
    Path(output).write_text(str(globals()[name](frame["x"], frame["y"]).llf))
