from django.utils.deprecation import MiddlewareMixin


class PageMiddleware(MiddlewareMixin):
    pass
