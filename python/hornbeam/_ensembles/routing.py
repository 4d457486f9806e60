"""scikit-learn's metadata routing, from bagging's methods to those of its members."""

from collections.abc import Sequence
from typing import Any

from sklearn import get_config
from sklearn.utils.metadata_routing import (
    MetadataRequest,
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)

# For each template, the keyword arguments of its members' method.
MemberParams = Sequence[dict[str, Any]]
PREDICTING_METHODS = "predict", "predict_proba", "predict_log_proba"


def router_of(bagging: Any) -> MetadataRouter:
    router = MetadataRouter(owner=type(bagging).__name__).add_self_request(bagging)
    for index, template in enumerate(bagging._templates()):
        mapping = MethodMapping()
        for method in ("fit", "decision_function", *PREDICTING_METHODS):
            mapping.add(caller=method, callee=_callee(bagging, template, method))
        requests = get_routing_for_object(template)
        if isinstance(requests, MetadataRequest):  # a member's weights are its draws
            requests.fit.add_request(param="sample_weight", alias=False)
        router.add(method_mapping=mapping, **{_name(index): requests})
    return router


def route(bagging: Any, method: str, params: dict[str, Any]) -> MemberParams:
    """What each template has requested of the `params` that bagging's `method` was given."""
    if not params:
        return ()
    if not get_config()["enable_metadata_routing"]:
        raise ValueError(
            f"Passing extra keyword arguments to {type(bagging).__name__}.{method} is only "
            "supported if enable_metadata_routing=True, which you can set with "
            f"`sklearn.set_config`. Extra parameters passed are: {sorted(params)}"
        )
    routed = process_routing(bagging, method, **params)
    return [
        dict(routed[_name(index)][_callee(bagging, template, method)])
        for index, template in enumerate(bagging._templates())
    ]


def params_of_member(params: MemberParams, index: int) -> dict[str, Any]:
    """The templates take turns."""
    return params[index % len(params)] if params else {}


def _name(index: int) -> str:
    return f"estimator_{index}" if index else "estimator"


def _callee(bagging: Any, template: Any, method: str) -> str:
    if method not in PREDICTING_METHODS:
        return method
    is_soft = getattr(bagging, "voting", None) == "soft" and hasattr(template, "predict_proba")
    return "predict_proba" if is_soft else "predict"
