from django import forms


def _text(label: str, hint: str, *, required: bool = False) -> forms.CharField:
    widget = forms.TextInput(
        attrs={"placeholder": hint, "autocomplete": "off", "autofocus": required}
    )
    return forms.CharField(label=label, required=required, widget=widget)


class SavedDesktopForm(forms.Form):
    """The action checks the values."""

    address = _text("Address", "192.168.1.20, or studio.local:5901", required=True)
    name = _text("Name", "Optional")
    mac = _text("MAC address, to wake it", "Optional")
    wake_address = _text("Send the wake packet to", "Its subnet, on port 9")
    wakes_when_opened = forms.BooleanField(
        label="If it does not answer, wake it once and try again", required=False
    )
