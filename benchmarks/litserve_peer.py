"""Our own model behind LitServe, with binary replies: `python -m benchmarks.litserve_peer PORT`."""

import sys

import litserve
from fastapi import Response

import dldmf_model


class Peer(litserve.LitAPI):
    def setup(self, device: str) -> None:
        self.model = dldmf_model.load("cdr", device="cpu")

    def decode_request(self, request: dict) -> dict:
        return {key: value for key, value in request.items() if key != "model"}

    def predict(self, request: dict) -> bytes:
        return self.model.solve(**request).u.tobytes()

    def encode_response(self, output: bytes) -> Response:
        return Response(output, media_type="application/octet-stream")


if __name__ == "__main__":
    server = litserve.LitServer(
        Peer(api_path="/v1/solve"), accelerator="cpu", fast_queue="fast" in sys.argv
    )
    server.run(
        host="127.0.0.1", port=int(sys.argv[1]), log_level="warning", generate_client_file=False
    )
