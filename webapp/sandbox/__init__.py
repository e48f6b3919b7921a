"""Stand-ins for Accessful and SmartPDF.

They share no code with the rest of Casehook, so that a mistake there is not repeated here.
"""

from webapp.sandbox.behaviour import Behaviour
from webapp.sandbox.files import sample_pdf
from webapp.sandbox.record import Call, Callback, Job, Record
from webapp.sandbox.server import Sandbox

__all__ = ["Behaviour", "Call", "Callback", "Job", "Record", "Sandbox", "sample_pdf"]
