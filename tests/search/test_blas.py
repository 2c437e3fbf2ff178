from threadpoolctl import threadpool_info, threadpool_limits

from nearkin.search.kernels.blas import one_blas_thread


def numpy_threads():
    return min(each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas")


def test_holders_that_overlap_keep_the_limit_until_the_last_leaves():
    first, second = one_blas_thread(), one_blas_thread()
    with threadpool_limits(2, "blas"):
        before = numpy_threads()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        during = numpy_threads()
        second.__exit__(None, None, None)
        assert (during, numpy_threads()) == (1, before)
