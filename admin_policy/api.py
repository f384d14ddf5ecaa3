from django.http import HttpRequest
from ninja import Status

from admin_policy import tokens
from admin_policy.json_api import OkOut, api_router
from admin_policy.schemas import (
    AuthOut,
    BootstrapIn,
    DevLoginIn,
    NewTokenOut,
    PublicDeploymentOut,
    SignedInOut,
    SignInOptionsOut,
    TokenIn,
    TokenOut,
    TokensOut,
)
from admin_policy.signin import actions
from admin_policy.signin.requests import SignedInRequest, require_own_origin

router = api_router("sign-in")


@router.get("/auth", auth=None, response=SignInOptionsOut)
def sign_in_options(request: HttpRequest) -> SignInOptionsOut:
    return SignInOptionsOut(auth=AuthOut.of(request), deployment=PublicDeploymentOut.of(request))


@router.post("/login/token", auth=None, response=SignedInOut)
def sign_in_with_token(request: HttpRequest, body: BootstrapIn) -> SignedInOut:
    require_own_origin(request)
    return SignedInOut.of(request, actions.sign_in_with_token(request, body.token))


@router.post("/login/dev", auth=None, response=SignedInOut)
def sign_in_for_development(request: HttpRequest, body: DevLoginIn) -> SignedInOut:
    require_own_origin(request)
    user = actions.sign_in_for_development(request, body.id, body.name, body.role)
    return SignedInOut.of(request, user)


@router.post("/logout", auth=None, response=OkOut)
def sign_out(request: HttpRequest) -> OkOut:
    require_own_origin(request)
    actions.sign_out(request)
    return OkOut()


@router.get("/session", response=SignedInOut)
def current_user(request: SignedInRequest) -> SignedInOut:
    return SignedInOut.of(request, request.user)


@router.get("/tokens", response=TokensOut)
def list_tokens(request: SignedInRequest) -> TokensOut:
    rows = tokens.tokens_of(request.user).values(*TokenOut.model_fields)
    return TokensOut(tokens=[TokenOut(**row) for row in rows])


@router.post("/tokens", response={201: NewTokenOut})
def issue_token(request: SignedInRequest, body: TokenIn) -> Status[NewTokenOut]:
    """The token is a bearer for every route and page, and is shown only here."""
    token, secret = tokens.issue_token(body.name, actor=request.user)
    return Status(201, NewTokenOut(id=token.pk, token=secret))


@router.delete("/tokens/{int:number}", response=OkOut)
def revoke_token(request: SignedInRequest, number: int) -> OkOut:
    tokens.revoke_token(number, actor=request.user)
    return OkOut()
