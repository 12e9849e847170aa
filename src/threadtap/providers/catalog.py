"""The routes as entries of Codex's model catalog. Codex refuses to spawn a child on a model that has none."""

from threadtap.providers.routes import Route, Routes
from threadtap.wire.jsondata import JsonObject, as_objects

CHILDRENS_MODEL = "agents.default_subagent_model"  # the setting that gives a child an entry unasked
EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh")  # Codex refuses a spawn that asks for any other
# What gives a model plain function tools in the standard layout, and nothing that only OpenAI's servers have.
PLAIN_MODEL: JsonObject = {
    "visibility": "list",
    "supported_in_api": True,
    "multi_agent_version": "v2",
    "use_responses_lite": False,
    "tool_mode": None,
    "shell_type": "unified_exec",
    "apply_patch_tool_type": "freeform",
    "supports_search_tool": False,
    "supports_image_detail_original": False,
    "support_verbosity": False,
    "default_reasoning_level": "medium",
    "supported_reasoning_levels": [{"effort": effort, "description": effort} for effort in EFFORTS],
    "additional_speed_tiers": [],
    "service_tiers": [],
    "default_service_tier": None,
    "experimental_supported_tools": [],
    "auto_compact_token_limit": None,
    "availability_nux": None,
    "upgrade": None,
    "comp_hash": None,
}
OUTPUT_SHARE = 4  # one tool output may take up a quarter of the window
LONGEST_OUTPUT_TOKENS = 10_000  # as for Codex's own models


def with_routes(catalog: JsonObject, routes: Routes) -> JsonObject:
    """A route takes the place of a model with its name. The others go last, since the first is Codex's default."""
    models = as_objects(catalog.get("models"))
    # Each release requires other fields, so an entry starts as a copy of the plainest one there is.
    template = min(
        models, key=lambda model: (bool(model.get("tool_mode")), model.get("visibility") != "list"), default={}
    )
    last = max((model.get("priority", 0) for model in models), default=0)
    by_name = {model.get("slug"): model for model in models}
    for position, route in enumerate(routes, 1):
        priority = by_name.get(route.name, {}).get("priority", last + position)
        by_name[route.name] = _entry(route, template) | {"priority": priority}
    return catalog | {"models": list(by_name.values())}


def _entry(route: Route, template: JsonObject) -> JsonObject:
    own: JsonObject = {
        "slug": route.name,
        "display_name": route.name,
        "description": route.description or f"{route.model}, through threadtap",
        "context_window": route.context_window,
        "max_context_window": route.context_window,
        "input_modalities": ["text", "image"] if route.images else ["text"],
        "truncation_policy": {
            "mode": "tokens",
            "limit": min(LONGEST_OUTPUT_TOKENS, route.context_window // OUTPUT_SHARE),
        },
    }
    return template | PLAIN_MODEL | own
