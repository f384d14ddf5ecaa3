from django.http import HttpRequest

from admin_policy import signin
from admin_policy.json_api import OkOut, api_router
from admin_policy.schemas import (
    AuthOut,
    PublicDeploymentOut,
    SignedInOut,
    SignInOptionsOut,
    TokenIn,
    UserOut,
)
from admin_policy.signin import SignedInRequest

router = api_router("sign-in")


@router.get("/auth", auth=None, response=SignInOptionsOut)
def sign_in_options(request: HttpRequest) -> SignInOptionsOut:
    return SignInOptionsOut(auth=AuthOut(), deployment=PublicDeploymentOut.of(request))


@router.post("/login/token", auth=None, response=SignedInOut)
def sign_in_with_token(request: HttpRequest, body: TokenIn) -> SignedInOut:
    signin.require_own_origin(request)
    return SignedInOut(
        user=UserOut.of(signin.sign_in_with_token(request, body.token)), auth=AuthOut()
    )


@router.post("/logout", auth=None, response=OkOut)
def sign_out(request: HttpRequest) -> OkOut:
    signin.require_own_origin(request)
    signin.sign_out(request)
    return OkOut()


@router.get("/session", response=SignedInOut)
def current_user(request: SignedInRequest) -> SignedInOut:
    return SignedInOut(user=UserOut.of(request.user), auth=AuthOut())
