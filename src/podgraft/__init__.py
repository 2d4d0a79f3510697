"""Add sidecars, env vars, tolerations and other pod settings to Kubernetes workloads.

    graft = podgraft.parse_graft(document)
    result = podgraft.plan([graft], podgraft.Target(pod))

The names below are loaded on first use, so that the command line does not pay for them.
"""

__version__ = "0.2.0"

# Spares the import of `typing`. Type checkers take the name as true.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from podgraft.engine.graft.claims import Claim as Claim
    from podgraft.engine.graft.claims import GraftId as GraftId
    from podgraft.engine.graft.model import Graft as Graft
    from podgraft.engine.graft.parse import parse_graft as parse_graft
    from podgraft.engine.graft.validation.rules import GraftError as GraftError
    from podgraft.engine.inputs import Facts as Facts
    from podgraft.engine.inputs import NativeSidecars as NativeSidecars
    from podgraft.engine.inputs import Target as Target
    from podgraft.engine.plan import Plan as Plan
    from podgraft.engine.plan import plan as plan
    from podgraft.kube.config import ConfigRef as ConfigRef
    from podgraft.kube.config import config_data as config_data
    from podgraft.kube.errors import InputError as InputError
    from podgraft.kube.errors import PodgraftError as PodgraftError
    from podgraft.kube.fields.structure import FieldError as FieldError
    from podgraft.kube.findings import Finding as Finding
    from podgraft.kube.findings import Severity as Severity

_HOMES = {
    "Claim": "engine.graft.claims",
    "ConfigRef": "kube.config",
    "Facts": "engine.inputs",
    "FieldError": "kube.fields.structure",
    "Finding": "kube.findings",
    "Graft": "engine.graft.model",
    "GraftError": "engine.graft.validation.rules",
    "GraftId": "engine.graft.claims",
    "InputError": "kube.errors",
    "NativeSidecars": "engine.inputs",
    "Plan": "engine.plan",
    "PodgraftError": "kube.errors",
    "Severity": "kube.findings",
    "Target": "engine.inputs",
    "config_data": "kube.config",
    "parse_graft": "engine.graft.parse",
    "plan": "engine.plan",
}

if not TYPE_CHECKING:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name not in _HOMES:
            raise AttributeError(f"module 'podgraft' has no attribute {name!r}")
        return getattr(import_module(f"podgraft.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*_HOMES, "__version__"]
