"""A site made of Django's own sign-in view and admin form, and of Django OAuth Toolkit's token endpoint.

Run as a script with a port, it serves on loopback and keeps its files in the current folder.
"""

import sys
from pathlib import Path

from tests.support.programs import Program

USER = "ann"
PASSWORD = "Größe & 100% 'sure' +"
CLIENT_SECRET = "client secret+/="
REFRESH_TOKEN = "the-first-refresh-token"


class DjangoSite(Program):
    """`/documents/NAME` needs a session, and `/api/documents` an access token."""

    name = sys.executable
    ready_path = "/accounts/login/"

    def configure(self):
        self.options["env"]["PYTHONPATH"] = str(Path(__file__).parents[2])
        (self.folder / "documents").mkdir()
        return ["-m", __name__, str(self.port)]

    def publish(self, name, text):
        (self.folder / "documents" / name).write_text(text)

    def end_sessions(self):
        """End all sessions, and revoke all access tokens."""
        self.request("GET", "/end-sessions")

    def count(self, request_line):
        return (self.folder / "requests").read_text().splitlines().count(request_line)


def _configure_django():
    import django
    from django.conf import settings

    apps = ["admin", "auth", "contenttypes", "sessions", "messages"]
    middleware = [
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.middleware.csrf.CsrfViewMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
    ]
    settings.configure(
        SECRET_KEY="only for tests",
        ALLOWED_HOSTS=["127.0.0.1"],
        ROOT_URLCONF=__name__,
        STATIC_URL="/static/",
        INSTALLED_APPS=[*(f"django.contrib.{app}" for app in apps), "oauth2_provider"],
        MIDDLEWARE=middleware,
        DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "site.db"}},
        MIGRATION_MODULES=dict.fromkeys([*apps, "oauth2_provider"]),  # creating the tables directly is quicker
        TEMPLATES=[{"BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True}],
        PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
        OAUTH2_PROVIDER={"REFRESH_TOKEN_REUSE_PROTECTION": True},
    )
    django.setup()


def _create_accounts():
    from django.contrib.auth.models import User
    from django.core.management import call_command
    from django.utils.timezone import now
    from oauth2_provider.models import AccessToken, Application, RefreshToken

    call_command("migrate", run_syncdb=True, skip_checks=True, verbosity=0)
    user = User.objects.create_user(USER, password=PASSWORD)
    for client_id, grant in (("machine", "client-credentials"), ("app", "authorization-code")):
        client = Application.objects.create(
            client_id=client_id, client_secret=CLIENT_SECRET, client_type="confidential", authorization_grant_type=grant
        )
    expired = AccessToken.objects.create(user=user, application=client, token="old", expires=now(), scope="read")
    RefreshToken.objects.create(user=user, application=client, token=REFRESH_TOKEN, access_token=expired)


def _routes():
    from django.contrib import admin
    from django.contrib.auth.decorators import login_required
    from django.contrib.auth.views import LoginView
    from django.contrib.sessions.models import Session
    from django.http import Http404, HttpResponse, JsonResponse
    from django.urls import include, path
    from django.utils.timezone import now
    from oauth2_provider.models import AccessToken
    from oauth2_provider.oauth2_backends import get_oauthlib_core

    def document(request, name):
        if not (file := Path("documents", name)).exists():
            raise Http404
        return HttpResponse(file.read_text())

    def list_documents(request):
        is_valid, _ = get_oauthlib_core().verify_request(request, scopes=["read"])
        return JsonResponse({"valid": is_valid}, status=200 if is_valid else 401)

    def end_sessions(request):
        Session.objects.all().delete()
        AccessToken.objects.update(expires=now())
        return HttpResponse()

    return [
        path("accounts/login/", LoginView.as_view(template_name="admin/login.html")),
        path("admin/", admin.site.urls),
        path("documents/<name>", login_required(document)),
        path("o/", include("oauth2_provider.urls")),
        path("api/documents", list_documents),
        path("end-sessions", end_sessions),
    ]


def _serve(port):
    from wsgiref.simple_server import make_server

    from django.core.wsgi import get_wsgi_application

    django_application = get_wsgi_application()

    def application(environ, start_response):
        with Path("requests").open("a") as file:
            print(environ["REQUEST_METHOD"], environ["PATH_INFO"], file=file)
        return django_application(environ, start_response)

    make_server("127.0.0.1", port, application).serve_forever()


if __name__ == "__main__":
    _configure_django()
    _create_accounts()
    urlpatterns = _routes()
    _serve(int(sys.argv[1]))
