from django import template

from admin_policy.signin.requests import absolute_url
from sessions.models import Runtime
from sessions.runtimes import desktop
from sessions.runtimes.choosing import obstacle_to_runtime

register = template.Library()
register.filter("has_built_in_desktop", lambda each: each.is_live and desktop.is_built_in(each))


@register.simple_tag
def obstacle_to_desktops() -> str:
    return obstacle_to_runtime(Runtime.CRABBOX)


@register.simple_tag(takes_context=True)
def site_address(context: template.Context) -> str:
    return absolute_url(context["request"])
