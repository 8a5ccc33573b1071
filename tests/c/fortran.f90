! Every call of the Fortran module, in a rig node of two GPUs whose first is pinned at 432 W.
program calls
  use, intrinsic :: iso_fortran_env, only: error_unit, int64, real64
  use smitap
  implicit none
  type(smitap_node) :: node
  type(smitap_set) :: set
  type(smitap_region_total) :: total
  type(smitap_region_info), allocatable :: regions(:)
  integer, allocatable :: devices(:)
  character(40) :: padded = 'solve'
  integer(int64) :: values(3), table(2, 3)
  integer :: statuses(3), count, id

  call check(smitap_region_begin(node, 'early') > SMITAP_PARTIAL, 'a node that is not open')
  call ok(smitap_open(node))
  call ok(smitap_device_count(node, count))
  call check(count == 2, 'the devices')
  call ok(smitap_job_gpus(node, devices))
  call check(size(devices) == 2 .and. all(devices == [0, 1]), 'the GPUs of the job')
  call ok(smitap_set_create(node, ['power:visible=all'], set))
  call ok(smitap_set_count(set, count))
  call check(count == 2, 'a name for all of them')
  call smitap_set_destroy(set)

  call check(smitap_set_create(node, ['powr'], set) > SMITAP_PARTIAL, 'an unknown event')
  call check(index(smitap_last_error(), 'power') > 0, 'its message')
  call ok(smitap_set_create(node, [character(30) :: 'power:device=0', 'power_cap:device=1', 'power:device=1'], set))
  call ok(smitap_set_start(set))
  call ok(smitap_set_write(set, 2, 400000000_int64))
  call ok(smitap_set_reset(set))
  call ok(smitap_set_read(set, table(2, :)))
  call check(all(table(2, :2) == [432000000, 400000000]), 'a read into a row')
  call check(smitap_set_read(set, values(:2)) > SMITAP_PARTIAL, 'too few values')
  call check(smitap_set_read(set, values, statuses(:2)) > SMITAP_PARTIAL, 'too few statuses')
  call execute_command_line('"$RIG" pin "$SMITAP_RIG_NODE" 1 curr_socket_power=-1')
  call check(smitap_set_read(set, values, statuses) == SMITAP_PARTIAL, 'a partial read')
  call check(values(3) == SMITAP_NO_VALUE .and. statuses(1) == SMITAP_STATUS_OK, 'its values')
  call check(smitap_status_name(statuses(3)) == 'unsupported', 'its status')
  call ok(smitap_set_stop(set))
  call smitap_set_destroy(set)
  call smitap_set_destroy(set)

  call ok(smitap_regions_start(node, gpus='0  ', period_ns=5000000_int64, exact=.false., output='run.pftrace '))
  call ok(smitap_region_begin(node, padded))
  call execute_command_line('sleep 0.3; "$RIG" advance "$SMITAP_RIG_NODE" 10; sleep 0.3')
  call ok(smitap_region_end(node, 'solve'))
  call check(smitap_region_end(node, 'solve') > SMITAP_PARTIAL, 'an end without a begin')
  call ok(smitap_region_push(node, 'step'))
  call ok(smitap_region_pop(node))
  call ok(smitap_region_id(node, 'step', id))
  call ok(smitap_region_begin_id(node, id))
  call ok(smitap_region_work(node, id, 512.0_real64))
  call ok(smitap_region_end_id(node, id))
  call ok(smitap_region_read(node, padded, total))
  print '(a, i0, a, f0.3, 3a)', '{"count": ', total%calls, ', "energy_j": ', total%energy_j, &
    ', "quality": "', trim(total%quality), '"}'
  call ok(smitap_region_list(node, regions))
  call check(size(regions) == 2 .and. sum(regions%calls) == 3, 'the list of regions')
  id = maxloc(regions%calls, 1)
  call check(regions(id)%name == 'step' .and. nint(regions(id)%work) == 512, 'an entry of it')
  call ok(smitap_regions_finish(node))
  call smitap_close(node)

contains

  subroutine check(holds, what)
    logical, intent(in) :: holds
    character(*), intent(in) :: what
    if (holds) return
    write (error_unit, *) what, ': ', smitap_last_error()
    error stop
  end subroutine

  subroutine ok(result)
    integer, intent(in) :: result
    call check(result == SMITAP_OK, 'a call failed')
  end subroutine
end program
