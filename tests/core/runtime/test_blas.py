"""The limit on BLAS threads."""

from threadpoolctl import threadpool_info, threadpool_limits

from napari_basins.core.runtime.blas import limit_blas_threads


def get_thread_counts():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


def test_overlapping_limits_restore_the_callers_thread_count():
    with threadpool_limits(2, user_api="blas"):
        expected = get_thread_counts()
        first = limit_blas_threads()
        second = limit_blas_threads()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert get_thread_counts() <= {1}
        second.__exit__(None, None, None)
        assert get_thread_counts() == expected
