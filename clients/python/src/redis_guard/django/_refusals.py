import math

from django.http import HttpRequest, HttpResponse
from django.utils.deprecation import MiddlewareMixin

from ..errors import RefusedError
from ..values import Status


class RefusalMiddleware(MiddlewareMixin):
    """Answers a RefusedError with 503, or 429 for a caller's limit, and Retry-After."""

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if not isinstance(error, RefusedError):
            return None
        status = 429 if error.status in (Status.LIMITED, Status.CHALLENGE) else 503
        return HttpResponse(status=status, headers={"Retry-After": math.ceil(error.retry_after)})
