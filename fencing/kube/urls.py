"""Checking the URLs in a kubeconfig."""

import urllib3

from fencing.errors import FencingError


def parse_url(text: object, what: str, schemes: tuple[str, ...]) -> urllib3.util.Url:
    """With no scheme it means HTTP. The error leaves the URL out, since it may hold a password."""
    try:
        url = urllib3.util.parse_url(str(text) if "://" in str(text) else f"http://{text}")
    except ValueError:
        url = urllib3.util.Url()
    if not url.host or url.scheme not in schemes:
        starts = ", ".join(f"{scheme}://" for scheme in schemes)
        raise FencingError(f"the cluster's {what} is not a URL that starts with one of {starts}. Check the kubeconfig")
    return url
