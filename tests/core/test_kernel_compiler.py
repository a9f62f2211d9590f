from numba.core.event import install_recorder

from pgm_suite.core.kernels import inlined, kernel


@inlined
def halved(number):
    return number / 2


@inlined
def quartered(number):
    return halved(halved(number))


def test_a_helper_is_compiled_once_for_kernels_and_for_other_helpers():
    def three_quarters(number):
        return halved(number) + quartered(number)

    compiled = kernel(three_quarters)
    compiled._cache.disable()
    with install_recorder("numba:run_pass") as recorder:
        assert compiled(8.0) == 6.0
    started = [event.data for _, event in recorder.buffer if event.is_start]
    lowered = [one["qualname"] for one in started if one["name"].startswith("native_lowering")]
    assert lowered.count("halved") == 1
