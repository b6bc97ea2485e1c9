"""Using the admin as a browser does."""

from html.parser import HTMLParser

from django.contrib.messages import get_messages

JOBS, RUNS, GROUPS = (f"/admin/scheduler/{model}/" for model in ("job", "run", "group"))


class Inputs(HTMLParser):
    """What a browser would send for a page's fields."""

    def __init__(self, response):
        super().__init__()
        self.values, self._open = {}, None
        self.feed(response.text)

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        name = attrs.get("name")
        sent = attrs.get("type") not in ("checkbox", "radio") or "checked" in attrs
        if tag == "input" and name and sent:
            self.values[name] = attrs.get("value", "on" if "checked" in attrs else "")
        elif tag in ("select", "textarea"):
            self._open = tag, name
        elif tag == "option" and self._open and "selected" in attrs:
            self.values[self._open[1]] = attrs["value"]
        elif tag == "option" and self._open:
            self.values.setdefault(self._open[1], attrs["value"])

    def handle_data(self, data):
        if self._open and self._open[0] == "textarea":
            self.values[self._open[1]] = data.removeprefix("\n").replace("\n", "\r\n")

    def handle_endtag(self, tag):
        if tag in ("select", "textarea"):
            self._open = None


def submit(client, url, page=None, **typed):
    return client.post(url, Inputs(page or client.get(url)).values | typed)


def act(client, url, action, rows=None, **answers):
    """On these rows or, with none, on everything that the list's filter finds."""
    selection = {"_selected_action": [row.pk for row in rows or []] or [0]}
    data = {"action": action, "select_across": int(rows is None)} | selection
    return client.post(
        url, data | ((answers and answers | {"_form_submitted": True}) or {"index": 0})
    )


def listed(client, url):
    return list(client.get(url).context["cl"].result_list)


def told(response):
    return str(list(get_messages(response.wsgi_request))[-1])
