//! Headroom as installed by daemonset.yaml, on a real kubelet and a real kernel.

use anyhow::Result;
use headroom_tests::{
    env::TestEnv,
    install,
    kubectl::Kubectl,
    node,
    programs::{Program, probed},
    stories::{autoscaler::Case, *},
    workload::Kind,
};
use parking_lot::RwLock;

static CLUSTER: RwLock<()> = RwLock::new(());

fn beside_others(story: Story) -> Result<()> {
    let _shared = CLUSTER.read();
    TestEnv::in_lab(story)
}

/// For a story that fills the node, stops the controller or replaces the agent.
fn alone(story: Story) -> Result<()> {
    let _exclusive = CLUSTER.write();
    TestEnv::in_lab(story)
}

/// For a story that installs Headroom itself.
fn from_scratch(story: Story) -> Result<()> {
    let _exclusive = CLUSTER.write();
    node::xtask()?;
    install::from_scratch(&Kubectl::for_context("lab"), || TestEnv::in_lab(story))
}

macro_rules! lab_tests {
        ($($name:ident: $run:ident($story:expr),)*) => {$(
            #[test]
            #[ignore = "needs the lab"]
            fn $name() -> Result<()> {
                $run($story)
            }
        )*};
    }

mod on_a_node {
    use super::*;

    // Few, since on a slow host each takes minutes of an emulated node.
    lab_tests! {
        a_throttled_pod_gets_a_higher_cpu_limit_without_a_restart: beside_others(cpu::throttled),
        an_oom_looping_pod_gets_more_memory_and_stays_up: beside_others(memory::oom_loop),
        a_reduction_is_reverted_when_the_load_returns: beside_others(rollout::reverted),
        a_sudden_allocation_is_held_by_the_brake_and_never_killed: alone(brake::rescued),
        nginx_is_sized_by_what_it_needs_and_not_by_its_cache: alone(programs::nginx_with_misses),
        the_saving_that_is_claimed_is_the_one_that_the_node_counts: beside_others(claims::claimed_beside_an_init_container),
        the_agent_can_neither_signal_another_pod_nor_read_its_secrets: beside_others(isolation::agent_is_powerless),
    }

    /// Left out unless `lab-test` is given `--slow`.
    mod slow {
        use super::*;

        lab_tests! {
            a_guaranteed_pod_is_raised_and_stays_guaranteed: beside_others(cpu::guaranteed),
            a_recommend_policy_changes_nothing: beside_others(cpu::only_recommended),
            a_raise_that_missed_the_pods_cgroup_is_nudged_in: beside_others(memory::left_behind),
            a_raise_to_the_maximum_is_nudged_in_by_the_request: beside_others(memory::left_behind_at_the_maximum),
            a_worker_killed_while_pid_1_lives_brings_more_memory: beside_others(memory::worker_killed),
            an_oversized_deployment_goes_from_recommend_to_canary_to_promoted: beside_others(rollout::promoted),
            a_harmed_canary_is_reverted_and_the_other_pods_are_never_touched: beside_others(rollout::harmed_canary),
            a_deploy_keeps_its_size_is_boosted_until_ready_and_can_be_restored: beside_others(deploy::redeployed_and_restored),
            the_ledger_holds_a_raise_until_a_full_node_has_room: alone(full_node::held_by_the_ledger),
            the_limit_rises_though_the_kubelet_defers_the_request: alone(full_node::deferred_by_the_kubelet),
            the_next_controller_reverts_a_reduction_under_observation: alone(restart::reverted_by_a_new_controller),
            the_dashboard_shows_a_real_kill_with_its_recording: alone(recording::shown_after_its_pod_and_controller_are_gone),
            the_next_controller_remembers_usage: alone(restart::history_kept),
            thirteen_small_burners_add_up_to_what_they_were_asked_for: alone(calibration::thirteen_burners),
            the_brake_lets_go_without_a_feed_after_sigkill_and_on_uninstall: alone(brake::let_go),
            the_brake_yields_to_a_foreign_value_and_status_names_it: alone(brake::yields_to_a_foreign_value),
            the_brake_lets_go_at_its_deadline: alone(brake::held_until_the_deadline),
            the_brake_leaves_a_container_to_die_at_its_ceiling: alone(brake::killed_at_the_ceiling),
            the_brake_brings_no_raise_for_page_cache: alone(brake::page_cache_at_the_brake),
            a_container_that_cannot_start_under_an_old_cut_gets_the_users_size: beside_others(programs::failed_start),
            a_plain_pod_frees_what_was_claimed: beside_others(claims::claimed_and_freed),
            nothing_is_claimed_of_a_guaranteed_pod_under_requests_only: beside_others(claims::claimed_of_a_guaranteed_pod),
            a_limit_rises_to_just_under_a_fractional_maximum: beside_others(namespace::raised_to_a_fractional_maximum),
            a_request_rises_with_its_limit_at_the_largest_ratio: beside_others(namespace::raised_at_the_largest_ratio),
            a_tiny_programs_next_pod_can_start_under_its_cut: beside_others(namespace::cut_no_further_than_a_pod_can_start),
            resizes_that_restart_keep_a_disruption_budget: beside_others(namespace::restarted_one_at_a_time),
            a_boost_leaves_the_request_that_an_hpa_scales_on: alone(autoscaler::boosted_under_an_hpa),
            kills_are_answered_after_a_cut_that_swap_made_infeasible: alone(infeasible::refused_for_swap),
            kills_are_answered_after_a_cut_that_the_static_cpu_manager_refused: alone(infeasible::refused_for_exclusive_cores),
            memory_that_was_given_up_is_not_unreclaimable: beside_others(accounting::given_up),
            memory_that_is_locked_is_unreclaimable: beside_others(accounting::locked),
            memory_of_a_file_that_is_read_twice_is_not_unreclaimable: alone(accounting::read_twice),
            a_program_that_streams_files_gets_a_request_for_what_it_needs: alone(programs::streaming_under_the_classic_lru),
            a_program_that_streams_files_gets_such_a_request_under_mglru: alone(programs::streaming_under_mglru),
            a_program_whose_hot_data_does_not_fit_is_raised_until_it_does: alone(programs::hot_data),
            a_program_gives_back_what_a_spike_brought: alone(programs::spike),
            the_probe_frees_the_cache_that_nginx_no_longer_reads: alone(|env| programs::probed(env, probed::Case::NGINX)),
            the_probe_frees_the_cache_that_postgresql_no_longer_reads: alone(|env| programs::probed(env, probed::Case::POSTGRESQL)),

            a_guaranteed_pod_shrinks_and_stays_guaranteed: beside_others(kinds::guaranteed_shrinks),
            the_next_pod_gets_the_requests_that_it_lacks: beside_others(kinds::requests_are_added),
            the_next_pod_gets_what_its_init_container_needs: beside_others(kinds::init_container_is_sized),
            the_next_pod_gets_past_an_oom_loop_in_its_init_container: beside_others(kinds::oom_loop_in_init),
            the_next_pod_gets_smaller_pod_level_resources: beside_others(kinds::pod_level_resources_are_sized),
            the_sizes_of_a_stateful_sets_ordinals_follow_its_leader: beside_others(kinds::ordinals_follow_the_leader),

            postgresql_is_sized_without_a_restart: alone(|env| programs::sized_from_both_sides(env, Program::POSTGRESQL)),
            redis_is_sized_without_a_restart: alone(|env| programs::sized_from_both_sides(env, Program::REDIS)),
            nginx_is_sized_without_a_restart: alone(|env| programs::sized_from_both_sides(env, Program::NGINX)),
            a_jvm_with_no_flags_is_sized_without_a_restart: alone(|env| programs::sized_from_both_sides(env, Program::JAVA)),
            a_jvm_with_xmx_is_sized_without_a_restart: alone(|env| programs::sized_from_both_sides(env, Program::JAVA_WITH_XMX)),
            a_jvm_with_max_ram_percentage_is_sized_without_a_restart: alone(|env| programs::sized_from_both_sides(env, Program::JAVA_WITH_A_PERCENTAGE)),
            nodejs_is_sized_without_a_restart: alone(|env| programs::sized_from_both_sides(env, Program::NODEJS)),
            a_go_service_is_sized_without_a_restart: alone(|env| programs::sized_from_both_sides(env, Program::GO)),

            a_tuned_hpa_sheds_idle_replicas_and_scales_as_before: alone(autoscaler::tuned_with_the_requests),
            an_hpa_takes_a_deployment_to_two_pods_and_back: alone(|env| Case::ONE_TWO_ONE.run(env, Kind::Deployment)),
            an_hpa_takes_a_deployment_to_five_pods_and_back: alone(|env| Case::UP_TO_FIVE_AND_BACK.run(env, Kind::Deployment)),
            an_hpa_takes_a_replica_set_to_two_pods_and_back: alone(|env| Case::ONE_TWO_ONE.run(env, Kind::ReplicaSet)),
            an_hpa_takes_a_replica_set_to_five_pods_and_back: alone(|env| Case::UP_TO_FIVE_AND_BACK.run(env, Kind::ReplicaSet)),
            an_hpa_takes_a_replication_controller_to_two_pods_and_back: alone(|env| Case::ONE_TWO_ONE.run(env, Kind::ReplicationController)),
            an_hpa_takes_a_replication_controller_to_five_pods_and_back: alone(|env| Case::UP_TO_FIVE_AND_BACK.run(env, Kind::ReplicationController)),
        }

        mod releases {
            use super::*;

            lab_tests! {
                an_upgrade_from_the_last_release_loses_nothing_and_restarts_no_pod: from_scratch(upgrade::upgraded),
                the_packaged_chart_runs_programs_from_a_git_url_on_either_network: from_scratch(packages::from_the_chart_and_git),
                the_olm_bundle_installs_the_whole_product_and_takes_it_away: from_scratch(packages::from_the_olm_bundle),
            }
        }
    }
}

mod on_two_nodes {
    mod slow {
        use crate::*;

        lab_tests! {
            a_trial_outlives_a_drain_of_the_leaders_node: alone(two_nodes::drained),
            a_daemon_set_is_sized_for_each_class_of_node: alone(two_nodes::sized_by_class),
            pods_are_guarded_while_the_leaders_node_is_dead_and_once_it_is_back: alone(two_nodes::died_and_returned),
            an_agent_cannot_report_on_the_other_nodes_pods: alone(two_nodes::foreign_report),
            an_evicted_pods_successor_starts_larger_on_the_node_with_room: alone(two_nodes::evicted_to_where_there_is_room),
        }
    }
}
