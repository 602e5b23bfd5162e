"""The names of the package's top level."""

from starfold_gpu.api.recover import recover
from starfold_gpu.api.steps import FitResult, fit, generate_null, search
from starfold_gpu.fitting.params import Params, default_params
from starfold_gpu.method.backends import BackendAgreement
from starfold_gpu.method.calibration import NullEvidence
from starfold_gpu.method.config import Config
from starfold_gpu.method.evidence import WorldEvidence
from starfold_gpu.method.search import SearchResult
from starfold_gpu.method.space import Space
from starfold_gpu.results.result import Result
from starfold_gpu.results.storage import load, save
from starfold_gpu.results.summary import summary

__all__ = [
    "BackendAgreement",
    "Config",
    "FitResult",
    "NullEvidence",
    "Params",
    "Result",
    "SearchResult",
    "Space",
    "WorldEvidence",
    "default_params",
    "fit",
    "generate_null",
    "load",
    "recover",
    "save",
    "search",
    "summary",
]
