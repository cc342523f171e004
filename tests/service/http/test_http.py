import io
import json

import jsonschema
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dldmf_client import wire
from dldmf_model import Store
from tests.support import Server, variant

GOOD = {"model": "cdr", "mu": {"beta": 3, "nu": 0.5, "rho": 2}, "x": [0, 1, 2], "t": [5, 0.5]}
THOUSAND = {"start": 0, "stop": 1, "num": 1000}


def body(**changes):
    return json.dumps(GOOD | changes)


def post(server, accept="*/*", **changes):
    request = {key: value for key, value in (GOOD | changes).items() if value is not None}
    return server.http.post("/v1/solve", json=request, headers={"accept": accept})


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"mu": [[3, 0.5, 2], {"beta": 50, "nu": 1, "rho": 2}]},
        {"x": None, "t": None, "points": [[0, 1], [2, 0.5], [1, 0]]},
        {"x": None, "t": None, "points": [[0, 1]], "mu": [[1, 2, 3], [4, 5, 6]]},
        {"mu": [[1, 2, 3], [4, 5, 6]], "x": THOUSAND, "t": THOUSAND | {"num": 70}},
        {"x": THOUSAND | {"num": 70_000}},
    ],
    ids=["grid", "mixed batch", "points", "batch of points", "streamed", "one long row"],
)
def test_every_format_carries_the_in_process_answer(server, cdr, changes):
    expected = cdr.solve(**{k: v for k, v in (GOOD | changes).items() if k != "model"})
    for answer in (
        post(server, **changes).json(),
        wire.unpack(post(server, wire.MEDIA_TYPE, **changes).content),
    ):
        np.testing.assert_allclose(answer.pop("u"), expected.u, atol=1e-5)
        assert answer == {
            "model": cdr.reference,
            "dims": list(expected.dims),
            "shape": list(expected.shape),
            "source": expected.source,
            "error_estimate": pytest.approx(expected.error_estimate),
            "error_absolute": pytest.approx(expected.error_absolute),
        }
    npy = post(server, "application/x-npy", **changes)
    np.testing.assert_allclose(np.load(io.BytesIO(npy.content)), expected.u, atol=1e-5)
    assert npy.headers["x-dldmf-model"] == cdr.reference
    assert float(npy.headers["x-dldmf-error-estimate"]) == pytest.approx(
        max(expected.error_estimate)
    )
    table = pd.read_csv(io.BytesIO(post(server, "text/csv", **changes).content))
    np.testing.assert_allclose(table["u"], expected.u.ravel(), atol=1e-5)


def test_each_csv_row_names_its_own_mu_t_and_x(server, cdr):
    response = post(server, "text/csv", mu=[[1, 2, 3], [40, 0.5, 6]])
    table = pd.read_csv(io.BytesIO(response.content))
    assert list(table) == ["beta", "nu", "rho", "t", "x", "u"]
    assert response.headers["x-dldmf-source"] == "mixed"
    for *mu, t, x, u in table.itertuples(index=False):
        assert u == pytest.approx(cdr.solve(mu, x=[x], t=[t]).u.item(), abs=1e-3)


@pytest.mark.parametrize(
    ("accept", "chosen"),
    [
        ("text/html,application/xml;q=0.9,*/*;q=0.8", "application/json"),
        ("application/json;q=0.2, Text/CSV", "text/csv"),
        ("application/x-npy, */*", "application/x-npy"),
        ("image/png", "application/problem+json"),
    ],
)
def test_accept(server, accept, chosen):
    assert post(server, accept).headers["content-type"].startswith(chosen)


def test_json_needs_no_content_type_and_may_have_a_byte_order_mark(server):
    for headers in ({}, {"content-type": "application/x-www-form-urlencoded"}):
        response = server.http.post(
            "/v1/solve", content=body().encode("utf-8-sig"), headers=headers
        )
        assert response.json() == post(server).json()


BAD_REQUESTS = {
    "NaN": (body(x=[0, float("nan")]), 422, "x is NaN"),
    "NaN in mu": (body(mu=[1, 2, float("nan")]), 422, "mu.rho is NaN"),
    "1e999": (body().replace("0.5", "1e999", 1), 422, "mu.nu is infinite"),
    "huge integer": (body(t=[10**400]), 422, "t"),
    "boolean": (body(mu=[True, 1, 1]), 422, "mu.0: Input should be a valid number, got True"),
    "text": (body(t=["0.5"]), 422, "t.0: Input should be a valid number"),
    "nulls": (body(x=[None] * 100_000), 422, "x.0"),
    "negative t": (body(t=[1, -1]), 422, "t is -1; it must be at least 0"),
    "negative nu": (body(mu=[[1, 1, 1], [1, -2, 1]]), 422, "mu[1].nu is -2"),
    "missing parameter": (body(mu={"beta": 1, "nu": 1}), 422, "missing rho"),
    "misspelt parameter": (body(mu={"Beta": 1, "nu": 1, "rho": 1}), 422, "did you mean 'beta'"),
    "unknown key": (body(tolerence=1), 422, "did you mean 'tolerance'"),
    "lone surrogate": (body(**{"\ud800": 1}), 400, "JSON"),
    "unknown model": (body(model="cdrr"), 404, "did you mean 'cdr'"),
    "long model": (body(model="c" * 100_000), 404, "unknown model"),
    "unknown version": (body(model="cdr@0123456789ab"), 404, "no version"),
    "empty t": (body(t=[]), 422, "t is empty"),
    "empty mu": (body(mu=[]), 422, "mu is empty"),
    "broken JSON": (body()[:-5], 400, "not valid JSON"),
    "no body": ("", 400, "not valid JSON"),
    "deep nesting": ("[" * 100_000, 400, "recursion"),
    "not an object": ("[1]", 422, "must be an object"),
    "too many outputs": (body(mu=[[1, 1, 1]] * 1000, x=THOUSAND, t=THOUSAND), 422, "1,000,000,000"),
    "huge body": (" " * 2**23 + body(), 413, "8 MiB"),
    "rejected": (body(t=[99], fallback="reject"), 422, "cannot promise"),
    "overflow": (body(mu=[1e300] * 3, fallback="none"), 422, "not finite"),
}


@pytest.mark.parametrize("case", BAD_REQUESTS)
def test_a_bad_request_gets_a_short_problem_and_the_next_is_served(server, case):
    content, status, cause = BAD_REQUESTS[case]
    response = server.http.post("/v1/solve", content=content)
    assert (response.status_code, response.json()["status"]) == (status, status)
    assert response.headers["content-type"] == "application/problem+json"
    assert cause in response.json()["detail"]
    assert len(response.content) < 600
    assert post(server).status_code == 200


def test_a_chunked_body_is_limited_too(server):
    response = server.http.post("/v1/solve", content=(b" " * 2**20 for _ in range(9)))
    assert response.json()["code"] == "body_too_large"


_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-3, 3) | st.floats() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["start", "stop", "num", "beta", "nu", "rho"]), inner)
    ),
)


@given(st.sampled_from([*GOOD, "y", "points", "field", "tolerance"]), _VALUES, st.booleans())
def test_any_value_in_any_place_gives_finite_numbers_or_a_4xx(server, key, value, binary):
    request = GOOD | {"fallback": "none", key: value}
    response = server.http.post(
        "/v1/solve",
        content=wire.pack(request) if binary else json.dumps(request),
        headers={"content-type": wire.MEDIA_TYPE} if binary else {},
    )
    if response.status_code == 200:
        assert np.isfinite(np.array(response.json()["u"], float)).all()
    else:
        assert response.status_code in (404, 422)


def test_openapi_describes_what_is_really_sent(server):
    api = server.http.get("/openapi.json").json()

    def check(instance, described, media_type="application/json"):
        schema = described["content"][media_type]["schema"] | {"components": api["components"]}
        jsonschema.validate(instance, schema)

    solve = api["paths"]["/v1/solve"]["post"]
    for request in (GOOD, GOOD | {"mu": [[1, 2, 3]], "x": THOUSAND | {"num": 2}}):
        check(request, solve["requestBody"])
        check(post(server, **request).json(), solve["responses"]["200"])
    with pytest.raises(jsonschema.ValidationError):
        check(GOOD | {"t": []}, solve["requestBody"])
    check(post(server, t=[]).json(), solve["responses"]["422"], "application/problem+json")
    for path in ("/v1/models", "/v1/models/{model}", "/health/live", "/health/ready"):
        answer = server.http.get(path.format(model="cdr")).json()
        check(answer, api["paths"][path]["get"]["responses"]["200"])


def test_unknown_routes_are_problem_documents(server):
    assert server.http.get("/v1/nothing").json()["code"] == "not_found"
    assert server.http.get("/v1/solve").json()["code"] == "method_not_allowed"


def test_a_foreign_page_cannot_change_the_store(server, cdr):
    path = f"/v1/models/{cdr.reference}/promote"
    assert server.http.post(path, headers={"origin": "https://example.org"}).status_code == 403
    assert server.http.post(path, headers={"origin": server.url}).status_code == 200


def test_workers_follow_the_store_and_serve_around_a_corrupt_checkpoint(tmp_path):
    store = Store(tmp_path)
    bundled = store.read("cdr")
    broken = store.add(variant(bundled, name="broken"))
    tmp_path.joinpath("models", *broken.split("@"), "network.onnx").write_bytes(b"")
    with Server(tmp_path, "--workers", 2) as server:
        refusal = post(server, model="broken")
        assert refusal.status_code == 409
        assert broken in refusal.json()["detail"]
        assert broken in server.log

        newer = store.add(variant(bundled, description="newer"))
        assert post(server).json()["model"] == bundled.card.reference
        store.promote(newer)
        assert post(server).json()["model"] == newer
        store.promote(bundled.card.reference)
        assert server.http.delete(f"/v1/models/{newer}").status_code == 204
        assert post(server, model=newer).status_code == 404
