//! Scenarios of the other modules, played again with their targets on Citus.

mod cluster;
mod masks;
mod shards;

use std::cell::RefCell;

use serde_json::Value;

use self::cluster::Nodes;
use super::erasure::{dependants, loads, stores};
use super::files::{late, series};
use super::replication::{columns, states, values as logged_values};
use super::star::{assertions, joins, keys, reverts, upstream};
use super::*;
use crate::support::{Cluster, Launch, Rig};

#[derive(Clone, Copy, PartialEq)]
enum Placement {
    Distributed,
    Reference,
}

thread_local! {
    /// Set while this thread's test plays on Citus.
    static STAGE: RefCell<Option<(Placement, Vec<Nodes>)>> = const { RefCell::new(None) };
}

/// A rig on Citus, if the test plays there.
pub fn rig() -> Option<Rig> {
    rig_with(|launch| launch)
}

pub fn rig_with(adjust: impl FnOnce(Launch) -> Launch) -> Option<Rig> {
    STAGE.with_borrow_mut(|stage| {
        let (_, clusters) = stage.as_mut()?;
        let (nodes, warehouse) = Nodes::create();
        clusters.push(nodes);
        Some(Rig::on(Cluster::shared().database(), warehouse, adjust))
    })
}

/// Distributes the job's target by its key, if the test plays on Citus.
pub fn place(job: &mut Value) {
    let Some(placement) = STAGE.with_borrow(|stage| stage.as_ref().map(|(placement, _)| *placement)) else { return };
    let target = &mut job["target"];
    let key =
        target["key"].get(0).filter(|_| placement == Placement::Distributed && target["unknown_member"].is_null());
    let by = key.cloned().unwrap_or_else(|| "reference".into());
    target["distribute_by"] = by;
}

fn play(placement: Placement, scenario: fn()) {
    struct Curtain;
    impl Drop for Curtain {
        fn drop(&mut self) {
            STAGE.take();
        }
    }
    let _curtain = Curtain;
    STAGE.set(Some((placement, Vec::new())));
    scenario();
}

macro_rules! on_citus {
    ($($module:ident::$scenario:ident,)*) => {$(
        mod $scenario {
            use super::{Placement, play};

            #[test]
            #[ignore = "needs Citus: scripts/test-citus"]
            fn distributed() {
                play(Placement::Distributed, super::$module::$scenario);
            }

            #[test]
            #[ignore = "needs Citus: scripts/test-citus"]
            fn reference() {
                play(Placement::Reference, super::$module::$scenario);
            }
        }
    )*};
}

on_citus! {
    stores::a_column_leaves_every_version_and_store_and_other_keys_revert_exactly,
    stores::whole_rows_stay_gone_under_every_strategy_through_reverts_and_rebuilds,
    stores::scd3_forgets_the_previous_value_too,
    stores::events_keep_their_versions_and_a_late_one_brings_nothing_back,
    stores::the_inbox_loses_the_values_once_every_job_that_reads_it_has,
    stores::a_computed_key_is_left_out_after_the_steps_and_its_captured_changes_are_not_kept,
    stores::an_erased_row_still_says_that_its_group_was_read,
    stores::a_slice_is_erased_alone,
    loads::a_key_is_known_in_any_spelling_and_before_its_first_load,
    loads::verify_finds_erased_values_that_were_put_back,
loads::unerase_lets_the_next_run_bring_what_the_source_has,
    loads::no_later_error_or_early_reject_quotes_an_erased_value,
    dependants::a_column_leaves_what_was_joined_taken_and_read_and_their_undo,
    dependants::facts_of_an_erased_member_get_the_unknown_one_whatever_a_missing_one_means,
    dependants::without_an_unknown_member_a_facts_key_becomes_null_or_nothing_is_erased,
    dependants::a_value_is_found_by_itself_where_the_key_was_dropped,
    dependants::re_pointing_takes_no_erased_value_again,
    masks::every_method_loads_hashes_and_a_revert_brings_hashes_back,
    masks::a_masked_key_places_its_rows_and_is_erased_by_its_clear_value,
    masks::a_loaded_column_is_not_rewritten_and_a_new_table_takes_its_mask,
    series::dumps_become_history_in_one_run_which_is_rehearsed_and_reverted_whole,
    series::a_row_that_a_run_updates_and_then_deletes_comes_back_with_its_revert,
    series::columns_come_and_go_within_a_run,
    series::an_edit_reads_each_keys_last_row_again_and_replays_no_history,
    late::late_changes_never_overwrite_newer_states,
    states::each_commit_leaves_one_version_dated_by_that_commit,
    states::a_dry_run_counts_what_a_revert_brings_back,
    states::a_truncation_ends_every_key_at_its_commit,
    states::a_computed_key_that_another_row_had_in_passing_stays_with_its_holder,
    logged_values::a_large_value_that_has_since_been_replaced_comes_from_what_was_loaded,
    columns::states_on_both_sides_of_a_change_of_columns_are_kept,
    keys::a_member_that_is_deleted_stops_no_job_and_draws_a_warning,
    assertions::a_failed_assertion_leaves_the_target_and_the_checkpoint,
    joins::a_chain_of_joins_is_followed_under_every_method,
    joins::groups_and_windows_are_worked_out_again_whole,
    joins::where_and_pick_count_among_what_is_followed,
    joins::what_cannot_be_traced_is_noticed_and_everything_is_read,
    keys::facts_follow_late_members_backdated_moves_and_rebuilds_without_their_source,
    keys::facts_that_keep_only_the_key_are_read_again,
    keys::an_undated_key_of_an_appended_row_stays_while_it_is_a_members,
    keys::an_appended_row_has_only_its_lookup_rewritten_and_verify_warns_of_the_rest,
    keys::what_later_steps_make_of_a_lookup_follows_too,
    keys::placeholders_are_followed_by_other_jobs_and_made_again_after_a_rebuild,
    keys::history_is_re_pointed_in_place_and_what_it_took_is_kept,
    keys::appended_rows_that_are_keyed_by_a_lookup_are_not_added_twice,
    keys::a_key_that_a_row_leaves_is_free_for_another_in_the_same_run,
    keys::a_row_that_is_keyed_by_an_undated_lookup_is_known_under_its_members_next_version,
    keys::rows_that_cannot_be_re_pointed_stop_a_run_that_would_append_them_again,
    slices::each_slice_has_its_own_deletes_guard_and_undo,
    slices::a_lookup_matches_the_slice_and_follows_every_job_of_it,
    slices::a_table_that_one_job_has_loaded_gains_slices_whichever_runs_first,
    conversions::a_type_1_table_starts_to_keep_history_under_its_keys,
    conversions::a_type_1_table_starts_to_keep_previous_values_and_stops,
    reverts::a_revert_names_the_jobs_that_it_makes_stale_and_they_follow_it,
    reverts::a_revert_brings_back_no_key_that_points_at_nothing,
    reverts::keys_that_a_summary_has_copied_are_protected_too,
    upstream::a_summary_follows_writes_removals_and_reverts_of_any_strategy,
    upstream::a_mart_reads_only_the_rows_that_were_written,
    events::any_order_and_batching_gives_one_history_and_orphans_no_key,
    events::a_column_that_is_added_after_an_event_left_the_source_invents_no_version,
    events::a_splice_and_its_revert_renumber_versions_under_a_unique_index,
    events::an_event_that_was_rejected_when_a_column_was_filled_does_not_contradict_itself,
    events::remembered_events_follow_renamed_and_widened_columns_also_in_a_dry_run,
    events::tracking_a_further_column_splits_no_version_then_or_later,
    events::contradicting_events_fail_and_a_vanished_event_deletes_nothing,
    history::a_value_that_comes_back_is_a_new_version_starting_where_the_last_ends,
    history::stepped_keys_under_other_names_with_version_numbers_alone,
    history::a_key_that_outgrows_its_step_fails_the_run,
    history::an_open_end_stands_in_for_null_and_bounds_effective_dates,
    history::a_returning_key_starts_no_earlier_than_its_deletion,
    history::a_change_whose_date_has_not_advanced_is_dated_when_it_was_read,
    history::editing_track_makes_no_version_of_an_unchanged_row,
    history::soft_deletes_and_filtered_rows_count_as_deleted_also_inside_the_warehouse,
    corrected_events::an_event_that_is_read_again_replaces_the_remembered_one,
    corrected_events::events_are_dated_anew_by_another_column_even_if_they_have_left_the_source,
    corrected_events::a_step_that_dates_or_keys_events_anew_is_followed_while_the_source_has_them_all,
    edited_events::another_zone_moves_the_events_that_a_step_dates,
    edited_events::a_date_edit_is_followed_though_new_events_have_arrived,
    edited_events::a_sql_step_is_judged_by_what_it_does_to_keys_and_dates,
    edited_events::an_event_that_a_step_now_drops_is_withdrawn,
    edited_events::an_event_that_is_rejected_or_ages_out_is_not_withdrawn,
    edited_events::a_filter_ahead_of_the_step_that_dates_events_is_refused_if_it_drops_any,
    edited_events::an_event_that_has_left_the_source_still_repeats_its_neighbour_after_an_edit,
    edited_events::versions_that_were_dated_when_they_were_read_do_not_outlast_later_events,
    edited_events::versions_that_hold_no_date_and_would_outlast_their_events_are_refused,
    growth::a_row_that_every_run_rejects_is_stored_once_and_listed_by_each,
    growth::a_long_value_is_loaded_whole_and_shown_in_part,
    values::a_column_that_is_named_like_a_system_column_loads_under_another_name,
    identity::no_surrogate_key_is_issued_twice_however_the_target_is_emptied,
    identity::a_revert_brings_back_only_the_rows_that_its_run_removed,
    job_edits::a_key_gains_a_new_column_while_rows_split_and_vanish,
    job_edits::a_tracked_column_joins_the_key_and_keeps_its_history,
    job_edits::rows_that_would_share_a_shorter_key_fail_the_run_and_stay,
    job_edits::swapping_the_tracked_column_swallows_no_change,
    job_edits::a_column_that_moves_to_overwrite_agrees_on_all_versions_even_of_a_deleted_key,
    job_edits::a_key_edit_waits_for_the_rows_that_it_would_reject,
    job_edits::a_key_edit_reaches_a_deleted_row_by_its_captured_states,
    job_edits::rows_that_got_no_new_key_are_deleted_once_the_job_deletes,
    job_edits::a_tracked_column_that_is_swapped_for_a_twin_loses_no_version,
    read_units::a_row_whose_move_was_no_change_is_deleted_with_its_true_group,
    read_units::a_row_that_is_rejected_as_it_moves_is_deleted_from_the_group_that_it_left,
    edited_events::a_newly_tracked_column_takes_its_last_value_also_in_a_key_whose_events_have_all_left,
    read_units::a_key_is_deleted_only_when_no_row_yields_it,
    read_units::a_computed_key_follows_its_row_and_is_never_computed_for_a_dropped_one,
    read_units::a_dropped_row_of_a_source_with_no_unique_key_ends_only_a_key_that_it_held,
    read_units::a_row_that_moves_to_another_group_leaves_the_old_one_though_its_key_is_not_read,
    schema_changes::a_narrowed_column_keeps_its_type_and_history_its_long_values,
    lookups::a_fact_takes_the_version_in_force_else_the_nearest_else_the_unknown_member,
    lookups::an_early_fact_fails_or_infers_a_member_that_is_completed_in_place,
    lookups::a_rejected_fact_loads_by_itself_once_its_member_arrives,
    lookups::a_rejected_fact_is_no_delete_though_its_key_is_made_after_a_step_across_rows,
    rehearsals::a_first_dry_run_creates_no_table_and_installs_no_trigger,
    rehearsals::verify_finds_a_change_that_left_the_watermark_alone,
    rehearsals::verify_reports_overlapping_versions,
    revert::random_full_loads_are_foretold_and_undone,
    revert::random_watermark_loads_are_foretold_and_undone,
    revert::random_trigger_loads_are_foretold_and_undone,
    revert::random_log_table_loads_are_foretold_and_undone,
    revert::runs_are_undone_newest_first_back_to_an_empty_table_and_keys_are_not_reissued,
    revert::a_reverted_window_is_loaded_again,
    revert::a_run_whose_keys_facts_have_taken_stays,
    schema_changes::an_added_column_is_filled_beyond_the_checkpoint_without_versions_then_tracked,
    schema_changes::columns_are_dropped_renamed_and_widened_while_captured_changes_wait,
    schema_changes::a_change_that_cannot_or_may_not_be_followed_writes_nothing,
    schema_changes::a_key_that_was_deleted_when_a_fixed_column_was_filled_takes_its_value_on_return,
    schema_changes::a_row_that_was_rejected_when_a_column_was_filled_is_filled_when_it_loads,
    strategies::full_reads_match_the_model,
    strategies::captured_changes_match_the_model,
    summaries::regrouped_summaries_follow_rows_that_move_between_groups,
    summaries::a_daily_summary_follows_its_windows,
    transforms::steps_on_single_rows,
    window::a_keyed_row_that_moves_to_a_reloaded_window_leaves_its_old_one,
    transforms::steps_across_rows,
    transforms::joins_to_a_warehouse_table,
    transforms::a_rejected_row_is_listed_once_and_never_taken_for_a_delete,
}
