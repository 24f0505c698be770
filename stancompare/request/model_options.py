"""The options that one model of a comparison has for itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

from stancompare.errors import InputError
from stancompare.inputs.data import Data, load_data
from stancompare.wording import listed


@dataclass(frozen=True, eq=False)
class ModelOptions:
    """A model's data and prior replace the shared ones. Its constants and `fill` are laid over the shared ones."""

    data: Any = None
    """This is anything that `load_data` takes. It is read once, however many groups there are."""
    constants: Mapping[str, Any] = field(default_factory=dict)
    prior: str | None = None
    sheet: str | None = None
    fill: Mapping[str, str | Sequence[str]] = field(default_factory=dict)

    @cached_property
    def loaded(self) -> Data:
        return load_data(self.data, sheet=self.sheet)

    @cached_property
    def _groups(self) -> dict[str, dict[str, Data]]:
        return {}

    def data_beside(self, shared: Data | None, *, drop_missing: bool = False) -> Data:
        """Return the model's data. Where the shared data are one group, its own are cut to that group too."""
        if self.data is None:
            return load_data(shared)
        if shared is None or shared.group is None:
            return self.loaded
        by, label = shared.group
        if by not in self._groups:
            self._groups[by] = self.loaded.groups(by, drop_missing=drop_missing)
        if label not in self._groups[by]:
            raise InputError(f"{self.loaded.description} has no row where `{by}` is `{label}`. Add that group's rows.")
        return self._groups[by][label]


def model_options(model: str, given: Mapping[str, Any]) -> ModelOptions:
    known = [option.name for option in fields(ModelOptions)]
    if unknown := [name for name in given if name not in known]:
        raise InputError(f"`per_model` gives {listed(unknown)} to `{model}`, but a model takes only {listed(known)}.")
    if not isinstance(given.get("prior") or "", str):
        raise InputError(f"The `prior` of `{model}` must be one name. Give statements as the shared `prior`.")
    return ModelOptions(**given)
