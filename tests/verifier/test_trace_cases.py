"""The tracer on the labelled cases that are whole programs."""

from pathlib import Path

from commands import trace_all
from labelled import copy_cases

HOLDERS = {
    "tl101_amp_trainer": "trainer.running_loss",
    "tl101_argparse_epoch_total": "epoch_loss",
    "tl101_gan_one_side": "sum_g",
    "tl101_heat_equation": "ledger",
    "tl101_meter_package": "losses.sum",
    "tl101_validation_sum": "val_loss",
    "tl102_atlas_by_key": "atlas",
    "tl102_cpu_predictions": "probs",
    "tl102_diary_helper": 'DIARY["regret"]',
    "tl102_dqn_td_errors": "agent.td_errors",
    "tl102_history_plot": 'history["loss"]',
    "tl102_lightning_step_outputs": "model.epoch_outputs",
    "tl103_drifting_anchor": "s.anchor",
    "tl103_smoothed_loss": "smoothed",
    "tl201_detached_train_logits": "all_logits",
    "tl201_feature_extraction": "features",
    "tl201_spectra_shelf": "keeper.shelf",
    "tl202_attention_maps": "model[0].attention_maps",
    "tl202_global_hook_list": "activations",
    "tl203_hook_each_batch": "net[0]._forward_hooks",
    "tl401_augmented_append": "loader.dataset.augmented",
    "tl401_memo_in_loader_method": "dataset._cache",
    "tl401_river_stream": "dataset.silt",
}
CLEAN = """
    accumulation_amp caller_holds_context decorated_estimate fgsm_robustness frozen_encoder grad_set_to_none
    gradient_penalty hooks_removed lbfgs_closure lru_dataset mc_dropout mean_teacher meter_converts_inside
    module_list_reset_in_forward phase_loop recent_window reinforce ring_replay_buffer solver_reset_helper
    step_returns_number summed_then_backward terms_cleared_each_step truncated_bptt two_backwards_shared_trunk
    unet_skips
"""


def script_of(folder: Path, name: str) -> Path:
    [project] = copy_cases(folder, name) or copy_cases(folder, f"{name}.py")
    return next(path for path in (project / f"{name}.py", project / "main.py") if path.exists())


def test_the_holder_and_the_finding_are_named(tmp_path: Path) -> None:
    reports = dict(zip(HOLDERS, trace_all([script_of(tmp_path, name) for name in HOLDERS]), strict=True))
    found = {
        name: [(leak["held_by"], leak["finding"]) for leak in it["leaks"]] for name, it in reports.items()
    }
    assert found == {name: [(holder, name[:5].upper())] for name, holder in HOLDERS.items()}
    assert {(it["status"], it["ending"]) for it in reports.values()} == {(1, "finished")}
    assert reports["tl102_lightning_step_outputs"]["leaks"][0]["pattern"] == "sawtooth"
    assert reports["tl101_gan_one_side"]["steps"] == 24


def test_no_clean_case_is_a_leak(tmp_path: Path) -> None:
    for report in trace_all([script_of(tmp_path, f"clean_{name}") for name in CLEAN.split()]):
        assert (report["leaks"], report["status"], report["warnings"]) == ([], 0, []), report["log"]
        assert report["steps"] > 0
