"""A Django project in one file. From this folder:

python django_app.py migrate && gunicorn django_app:app
"""

import sys

from django.conf import settings
from django.core.management import execute_from_command_line
from django.core.wsgi import get_wsgi_application
from django.db import connection, connections, transaction
from django.http import JsonResponse
from django.urls import path
from django.views.decorators.http import require_POST
from jobs import DATABASE_URL, SQLITE_FILE, scheduler

from chainsched import JobChain


def database():
    if DATABASE_URL:
        from psycopg.conninfo import conninfo_to_dict

        options = conninfo_to_dict(DATABASE_URL)
        name = options.pop("dbname")
        return {"ENGINE": "django.db.backends.postgresql", "NAME": name, "OPTIONS": options}
    # Or a transaction that reads before it writes fails at once whenever the scheduler writes.
    options = {"transaction_mode": "IMMEDIATE"}
    return {"ENGINE": "django.db.backends.sqlite3", "NAME": SQLITE_FILE, "OPTIONS": options}


settings.configure(
    ALLOWED_HOSTS=["localhost", "127.0.0.1"],
    DATABASES={"default": database()},
    INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes"],
    ROOT_URLCONF=__name__,
)
app = get_wsgi_application()

from django.contrib.auth.models import User  # noqa: E402 (models need the settings)


def activate(context):
    try:
        return User.objects.filter(pk=context.payload["user"]).update(is_active=True)
    finally:
        connections.close_all()  # this thread's; Django does that only at the end of a request


scheduler.register(JobChain.of("activation", activate))


@require_POST
def sign_up(request, name):
    with transaction.atomic():
        user, _ = User.objects.get_or_create(username=name, defaults={"is_active": False})
        scheduler.orders.add(
            "activation", id=name, payload={"user": user.pk}, connection=connection.connection
        )
        if "dry_run" in request.GET:
            transaction.set_rollback(True)  # neither the user nor the order will exist
    return JsonResponse({"user": name}, status=202)


urlpatterns = [path("users/<name>", sign_up)]

if __name__ == "__main__":
    execute_from_command_line(sys.argv)
