"""UM-Bridge and the Open Inference Protocol, through their own clients."""

import gzip
import json

import numpy as np
import pytest
import tritonclient.http as triton
import umbridge
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from tests.support import Server

MU, X, T = [3.0, 0.5, 2.0], [0.0, 1.0, 2.5], [0.2, 0.7]
CONFIG = {"x": X, "t": T}


@pytest.mark.parametrize("prefix", ["", "/umbridge"])
def test_the_umbridge_client_gets_what_solve_gives(server, client, prefix):
    model, expected = (
        umbridge.HTTPModel(server.url + prefix, "cdr"),
        client.jacobian("cdr", MU, **CONFIG),
    )
    assert (model.get_input_sizes(), model.get_output_sizes(CONFIG)) == ([3], [6])
    np.testing.assert_allclose(model([MU], CONFIG), expected.u.reshape(1, -1), atol=1e-6)
    sens, vec, matrix = [1, -2, 3, 0.5, 0, 1], [0.3, -1, 2], expected.jacobian.reshape(6, 3)
    np.testing.assert_allclose(model.gradient(0, 0, [MU], sens, CONFIG), sens @ matrix, atol=1e-6)
    np.testing.assert_allclose(
        model.apply_jacobian(0, 0, [MU], vec, CONFIG), matrix @ vec, atol=1e-6
    )
    with pytest.raises(Exception, match=r"InvalidInput.*cannot promise"):
        model([[99, 1, 1]], CONFIG | {"fallback": ["reject"]})


def post(server, route, **message):
    return server.http.post(f"/{route}", content=json.dumps(message))


def test_umbridge_conformance_of_what_must_succeed(server):
    """Cases 1–6 and 9–11. Case 12 and 19–21 are void for the operations that we announce."""
    assert server.http.head("/").status_code < 500
    info = server.http.get("/Info").json()
    assert (set(info), info["protocolVersion"]) == ({"protocolVersion", "models"}, 1.0)
    name, zeros = info["models"][0], [[0.0] * 3]
    support = dict.fromkeys(("Evaluate", "Gradient", "ApplyJacobian"), True) | {
        "ApplyHessian": False
    }
    assert post(server, "ModelInfo", name=name).json() == {"support": support}
    assert post(server, "InputSizes", name=name).json() == {"inputSizes": [3]}
    assert post(server, "OutputSizes", name=name).json() == {"outputSizes": [32]}
    common = {"name": name, "input": zeros, "inWrt": 0, "outWrt": 0, "config": {}}
    for route, more, shape in (
        ("Evaluate", {}, (1, 32)),
        ("Gradient", {"sens": [0] * 32}, (3,)),
        ("ApplyJacobian", {"vec": zeros[0]}, (32,)),
    ):
        answer = post(server, route, **common, **more).json()
        assert (list(answer), np.shape(answer["output"])) == (["output"], shape)


_VALID = {
    "name": "cdr",
    "input": [[0] * 3],
    "inWrt": 0,
    "outWrt": 0,
    "sens": [0] * 32,
    "vec": [0] * 3,
}


@pytest.mark.parametrize(
    ("route", "message", "kind"),
    [
        ("ModelInfo", {"name": "wrong_model_name"}, "ModelNotFound"),
        ("Evaluate", {"name": "wrong_model_name"}, "ModelNotFound"),
        *(
            (route, _VALID | {"input": [[0] * 4]}, "InvalidInput")
            for route in ("Evaluate", "Gradient", "ApplyJacobian")
        ),
        ("Gradient", _VALID | {"inWrt": 1}, "InvalidInput"),
        ("Gradient", _VALID | {"outWrt": 1}, "InvalidInput"),
        ("ApplyHessian", {"name": "cdr"}, "UnsupportedFeature"),
        ("Gradient", _VALID | {"sens": [0]}, "InvalidInput"),
        ("ApplyJacobian", _VALID | {"vec": [float("nan")] * 3}, "InvalidInput"),
        ("Evaluate", _VALID | {"config": {"z": 1}}, "InvalidInput"),
    ],
)
def test_umbridge_conformance_of_what_must_fail(server, route, message, kind):
    """Cases 7, 8, 13–18 and 22, and then our own."""
    response = post(server, route, **message)
    (error,) = response.json().values()
    assert (response.status_code, set(error), error["type"]) == (400, {"type", "message"}, kind)


def tensors(binary=True, dtype=np.float64, **arrays):
    given = {
        name: np.asarray(array, dtype) for name, array in ({"mu": [MU], **CONFIG} | arrays).items()
    }
    return [
        triton.InferInput(name, list(a.shape), np_to_triton_dtype(a.dtype)).set_data_from_numpy(
            a, binary
        )
        for name, a in given.items()
    ]


def test_the_triton_client_gets_what_solve_gives(server, client, cdr):
    inference, expected = (
        triton.InferenceServerClient(f"127.0.0.1:{server.port}"),
        client.solve("cdr", [MU], **CONFIG),
    )
    assert inference.is_server_live()
    assert inference.is_server_ready()
    assert inference.is_model_ready("cdr", cdr.card.version)
    assert not inference.is_model_ready("nothing")
    assert inference.get_server_metadata()["extensions"] == ["binary_tensor_data"]
    assert [tensor["name"] for tensor in inference.get_model_metadata("cdr")["inputs"]] == [
        "mu",
        "x",
        "t",
    ]
    as_json = [triton.InferRequestedOutput("u", binary_data=False)]
    for inputs, options in (
        (tensors(), {}),
        (tensors(dtype=np.float32), {"request_compression_algorithm": "gzip"}),
        (tensors(binary=False), {"outputs": as_json, "model_version": cdr.card.version}),
    ):
        result = inference.infer("cdr", inputs, request_id="7", **options)
        np.testing.assert_allclose(result.as_numpy("u"), expected.u, atol=1e-6)
        assert (result.get_response()["id"], result.get_response()["model_version"]) == (
            "7",
            cdr.card.version,
        )
    with pytest.raises(InferenceServerException, match=r"\[400\].*cannot promise"):
        inference.infer("cdr", tensors(t=[99]), parameters={"fallback": "reject"})


def raw(size=8, shape=(1,), extra=b"", **more):
    tensor = {
        "name": "t",
        "shape": shape,
        "datatype": "FP64",
        "parameters": {"binary_data_size": size},
    }
    head = json.dumps({"inputs": [tensor | more]}).encode()
    return head + bytes(8) + extra, {"inference-header-content-length": str(len(head))}


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        raw(size=16),
        raw(size=True),
        raw(shape=(-1,)),
        raw(shape=(2**62, 4)),
        raw(extra=b"x"),
        raw(data=[0.0]),
        raw(name="z"),
        (raw()[0], {"inference-header-content-length": "0"}),
        (raw()[0], {"inference-header-content-length": "9999"}),
        (gzip.compress(bytes(2**26 + 1), 1), {"content-encoding": "gzip"}),
        (b"[" * 9999, {}),
    ],
    ids=range(11),
)
def test_a_malformed_inference_is_refused_in_its_protocols_words(server, body, headers):
    response = server.http.post("/v2/models/cdr/infer", content=body, headers=headers)
    assert (response.status_code, type(response.json()["error"])) == (400, str)


def test_both_protocols_take_the_same_keys(tmp_path):
    with Server(tmp_path, "--read-key", "a-read-key") as server:
        assert server.http.get("/Info").json()["error"]["type"] == "Unauthorized"
        assert (
            len(umbridge.HTTPModel(server.url.replace("//", "//me:a-read-key@"), "cdr")([MU])[0])
            == 32
        )
        inference = triton.InferenceServerClient(f"127.0.0.1:{server.port}")
        with pytest.raises(InferenceServerException, match="401"):
            inference.infer("cdr", tensors())
        result = inference.infer("cdr", tensors(), headers={"Authorization": "Bearer a-read-key"})
        assert result.as_numpy("u").shape == (1, 2, 3)
