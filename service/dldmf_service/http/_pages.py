"""The explorer and the API's own documentation. Both work offline."""

from pathlib import Path

from fastapi import FastAPI
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

_STATIC = Path(__file__).parent.parent / "static"
_POLICY = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; "
    "style-src 'self' 'unsafe-inline'; frame-ancestors 'none'"
}


def add_pages(app: FastAPI) -> None:
    @app.get("/", include_in_schema=False)
    def explorer() -> FileResponse:
        return FileResponse(_STATIC / "explorer.html", headers=_POLICY)

    @app.get("/docs", include_in_schema=False)
    def docs() -> FileResponse:
        return FileResponse(_STATIC / "docs.html", headers=_POLICY)

    app.mount("/static", StaticFiles(directory=_STATIC))
