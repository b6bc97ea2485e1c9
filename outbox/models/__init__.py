from outbox.models.deliveries import DeadLetter, Delivery, Summons
from outbox.models.events import Event, Unrouted
from outbox.models.subscribers import Subscriber

__all__ = ["DeadLetter", "Delivery", "Event", "Subscriber", "Summons", "Unrouted"]
