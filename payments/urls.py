from django.urls import path

from payments import views, webhooks

urlpatterns = [
    path("webhooks/stripe", webhooks.receive, name="stripe-webhook"),
    path("billing/<token>", views.payment_link, name="payment-link"),
    path("billing/<token>/result", views.payment_result, name="payment-result"),
]
