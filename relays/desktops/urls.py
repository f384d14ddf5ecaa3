from django.urls import path

from relays.desktops import bridges, relay, views

# Each socket's route, name and consumer.
SOCKETS = [
    ("api/desktop-hosts/<key>/relay/host", "desktop_host_socket", relay.HostSocket),
    ("api/desktop-hosts/<key>/relay/viewer", "desktop_viewer_socket", relay.ViewerSocket),
    ("api/interactive-sessions/<key>/desktop/ws", "sandbox_desktop_socket", bridges.SandboxBridge),
    ("api/saved-desktops/<int:pk>/ws", "saved_desktop_socket", bridges.SavedBridge),
]

urlpatterns = [
    path("app/sessions/<key>/desktop", views.session_desktop, name="session_desktop"),
    path("app/desktops/hosts/<key>", views.host_page, name="desktop_host"),
    path("app/desktops/hosts/<key>/delete", views.remove_host, name="remove_desktop_host"),
    path("app/desktops/new", views.edit_saved, name="new_saved_desktop"),
    path("app/desktops/<int:pk>", views.saved_page, name="saved_desktop"),
    path("app/desktops/<int:pk>/edit", views.edit_saved, name="edit_saved_desktop"),
    path("app/desktops/<int:pk>/wake", views.wake_saved, name="wake_saved_desktop"),
    path("app/desktops/<int:pk>/delete", views.forget_saved, name="forget_saved_desktop"),
]
