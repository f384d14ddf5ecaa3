class Refusal(Exception):
    """An error reply, in the shape that GitHub gives them."""

    def __init__(self, status, message, **details):
        super().__init__(message)
        self.status = status
        self.content = {
            "message": message,
            "documentation_url": "https://docs.github.com/rest",
            "status": str(status),
            **details,
        }


def invalid_pull(code="custom", **error):
    errors = [{"resource": "PullRequest", "code": code, **error}]
    return Refusal(422, "Validation Failed", errors=errors)


def found(thing):
    if thing is None:
        raise Refusal(404, "Not Found")
    return thing
