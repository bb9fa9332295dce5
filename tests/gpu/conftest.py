import pytest


@pytest.fixture(params=["torch:cpu", "cuda"])
def device(request):
    torch = pytest.importorskip("torch", reason="`make test-gpu` installs PyTorch")
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    return request.param
