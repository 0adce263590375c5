"""Campaigns: many attacks and sizes against a guard and its alternatives, and their report."""

from attacks.campaign.defences import tune_fallbacks
from attacks.campaign.outcome import Outcome, judge
from attacks.campaign.result import Campaign, run_campaign
from attacks.campaign.sweep import sweep

__all__ = ["Campaign", "Outcome", "judge", "run_campaign", "sweep", "tune_fallbacks"]
