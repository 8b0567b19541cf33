"""Showing a fitted model's summary in a notebook."""

from html import escape
from typing import Any


class ShowsSummary:
    """Once fitted, an estimator shows its `summary` in place of scikit-learn's diagram."""

    summary: Any

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        if not hasattr(self, "n_features_in_"):
            return super()._repr_mimebundle_(**options)  # type: ignore[misc]
        return {"text/plain": self.summary(), "text/html": self._repr_html_()}

    def _repr_html_(self) -> str | None:
        if not hasattr(self, "n_features_in_"):
            return self._repr_mimebundle_().get("text/html")
        # Jupyter would set text between dollar signs as mathematics.
        return f'<pre class="tex2jax_ignore mathjax_ignore">{escape(self.summary())}</pre>'
