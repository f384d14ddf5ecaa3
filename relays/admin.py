from ipaddress import ip_network
from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest

from admin_policy.admin.base import ConsolePage, acting_user
from relays.desktops import saved
from relays.models import DesktopRange


class RangeForm(forms.ModelForm[DesktopRange]):
    def clean_network(self) -> str:
        try:
            return str(ip_network("".join(self.cleaned_data["network"].split()), strict=False))
        except ValueError:
            raise forms.ValidationError("Give an address, or a range such as 10.0.0.0/8.") from None


@admin.register(DesktopRange)
class DesktopRangeAdmin(ConsolePage[DesktopRange]):
    form = RangeForm

    def save_model(self, request: HttpRequest, obj: DesktopRange, form: Any, change: bool) -> None:
        saved.allow_range(obj, actor=acting_user(request))

    def delete_model(self, request: HttpRequest, obj: DesktopRange) -> None:
        saved.withdraw_range(obj, actor=acting_user(request))
