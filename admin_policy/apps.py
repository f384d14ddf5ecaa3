from django.apps import AppConfig, apps
from django.contrib import admin
from django.contrib.admin import apps as admin_apps


class AdminPolicyConfig(AppConfig):
    default = True
    name = "admin_policy"
    verbose_name = "Access and policy"


class ConsoleConfig(admin_apps.AdminConfig):
    default = False
    default_site = "admin_policy.console.Console"

    def ready(self) -> None:
        super().ready()
        # Our roles and users take the place of these.
        for label in ("auth", "account", "socialaccount"):
            models = apps.get_app_config(label).get_models()
            admin.site.unregister(list(filter(admin.site.is_registered, models)))
