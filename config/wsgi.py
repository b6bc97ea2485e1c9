import gc

from django.core.wsgi import get_wsgi_application
from django.urls import get_resolver

application = get_wsgi_application()

# Load every route now, so that forked workers share them and no request's collection walks them.
get_resolver().check()
gc.freeze()
