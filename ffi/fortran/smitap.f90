! smitap's regions and sets for Fortran 2008, over the C API. Compile this file with the program that uses it.
!
! Each function gives the result of the C function of its name, which smitap.h describes. Text needs no terminator,
! and its trailing blanks are dropped.
module smitap
  use, intrinsic :: iso_c_binding
  implicit none
  private

  public :: smitap_open, smitap_close, smitap_last_error, smitap_device_count, smitap_job_gpus, smitap_status_name
  public :: smitap_regions_start, smitap_regions_finish, smitap_region_read, smitap_region_list, smitap_region_work
  public :: smitap_region_begin, smitap_region_end, smitap_region_push, smitap_region_pop
  public :: smitap_region_id, smitap_region_begin_id, smitap_region_end_id
  public :: smitap_tree
  public :: smitap_set_create, smitap_set_start, smitap_set_read, smitap_set_write, smitap_set_reset
  public :: smitap_set_count, smitap_set_stop, smitap_set_destroy

  ! Any other result is an error, which smitap_last_error() explains.
  integer, parameter, public :: SMITAP_OK = 0, SMITAP_PARTIAL = 1
  ! Any other status means that there is no value.
  integer, parameter, public :: SMITAP_STATUS_OK = 0, SMITAP_STATUS_ESTIMATED = 1
  integer, parameter, public :: SMITAP_DOUBT_ESTIMATED = 1, SMITAP_DOUBT_SHARED = 2
  integer, parameter, public :: SMITAP_DOUBT_BELOW_RESOLUTION = 4, SMITAP_DOUBT_INTERRUPTED = 8
  integer(c_int64_t), parameter, public :: SMITAP_NO_VALUE = ibset(0_c_int64_t, 63)
  integer(c_int64_t), parameter, public :: SMITAP_DEFAULT = -huge(0_c_int64_t)

  type, public :: smitap_node
    ! The C handle, for the calls that this module lacks.
    type(c_ptr) :: handle = c_null_ptr
  end type

  type, public :: smitap_set
    type(c_ptr) :: handle = c_null_ptr
  end type

  type, public :: smitap_region_total
    integer(c_int64_t) :: calls = 0
    real(c_double) :: elapsed_s = 0, energy_j = 0
    integer :: doubts = 0
    character(20) :: quality = 'unavailable'
  end type

  ! As in C, this is the type that may gain components.
  type, public, extends(smitap_region_total) :: smitap_region_info
    character(:), allocatable :: name
    ! It is NaN if the program has declared none.
    real(c_double) :: work = 0
    ! The truth lies between these. They are NaN for a figure from the power sensor alone.
    real(c_double) :: energy_low_j = 0, energy_high_j = 0
  end type

  ! A row of the call tree. Its parent is a position in the same array, or 0.
  type, public :: smitap_path
    character(:), allocatable :: name
    integer :: parent = 0, depth = 0, doubts = 0
    integer(c_int64_t) :: calls = 0
    real(c_double) :: elapsed_s = 0, share_j = 0, self_j = 0, share_low_j = 0, share_high_j = 0
  end type

  ! The first fields of the C struct smitap_path.
  type, bind(c) :: c_path
    type(c_ptr) :: name
    integer(c_int64_t) :: parent
    integer(c_int32_t) :: depth, doubts
    integer(c_int64_t) :: calls
    real(c_double) :: elapsed_s, share_j, self_j, share_low_j, share_high_j
  end type

  type, bind(c) :: c_total
    integer(c_int64_t) :: calls
    real(c_double) :: elapsed_s, energy_j
    integer(c_int32_t) :: doubts
    character(kind=c_char) :: quality(20)
  end type

  ! The first fields of smitap_region_info, which the library owns and may make longer.
  type, bind(c) :: c_region_info
    type(c_ptr) :: name
    type(c_total) :: total
    real(c_double) :: work
    integer(c_int64_t) :: short_calls
    logical(c_bool) :: unfinished
    real(c_double) :: energy_low_j, energy_high_j
  end type

  interface
    integer(c_int32_t) function c_open(options, node) bind(c, name='smitap_open')
      import
      type(c_ptr), value :: options
      type(c_ptr) :: node
    end function
    subroutine c_close(node) bind(c, name='smitap_close')
      import
      type(c_ptr), value :: node
    end subroutine
    type(c_ptr) function c_last_error() bind(c, name='smitap_last_error')
      import
    end function
    type(c_ptr) function c_status_name(status) bind(c, name='smitap_status_name')
      import
      integer(c_int8_t), value :: status
    end function
    integer(c_size_t) function c_strlen(text) bind(c, name='strlen')
      import
      type(c_ptr), value :: text
    end function
    integer(c_int32_t) function c_device_count(node, count) bind(c, name='smitap_device_count')
      import
      type(c_ptr), value :: node
      integer(c_size_t) :: count
    end function
    integer(c_int32_t) function c_regions_start(node, gpus, period_ns, flags, output) &
        bind(c, name='smitap_regions_start')
      import
      type(c_ptr), value :: node, gpus, output
      integer(c_int64_t), value :: period_ns
      integer(c_int32_t), value :: flags
    end function
    integer(c_int32_t) function c_regions_finish(node) bind(c, name='smitap_regions_finish')
      import
      type(c_ptr), value :: node
    end function
    integer(c_int32_t) function c_region_begin(node, name) bind(c, name='smitap_region_begin')
      import
      type(c_ptr), value :: node
      character(kind=c_char) :: name(*)
    end function
    integer(c_int32_t) function c_region_end(node, name) bind(c, name='smitap_region_end')
      import
      type(c_ptr), value :: node
      character(kind=c_char) :: name(*)
    end function
    integer(c_int32_t) function c_region_push(node, name) bind(c, name='smitap_region_push')
      import
      type(c_ptr), value :: node
      character(kind=c_char) :: name(*)
    end function
    integer(c_int32_t) function c_region_pop(node) bind(c, name='smitap_region_pop')
      import
      type(c_ptr), value :: node
    end function
    integer(c_int32_t) function c_region_id(node, name, id) bind(c, name='smitap_region_id')
      import
      type(c_ptr), value :: node
      character(kind=c_char) :: name(*)
      integer(c_int32_t) :: id
    end function
    integer(c_int32_t) function c_region_begin_id(node, id) bind(c, name='smitap_region_begin_id')
      import
      type(c_ptr), value :: node
      integer(c_int32_t), value :: id
    end function
    integer(c_int32_t) function c_region_end_id(node, id) bind(c, name='smitap_region_end_id')
      import
      type(c_ptr), value :: node
      integer(c_int32_t), value :: id
    end function
    integer(c_int32_t) function c_region_work(node, id, amount) bind(c, name='smitap_region_work')
      import
      type(c_ptr), value :: node
      integer(c_int32_t), value :: id
      real(c_double), value :: amount
    end function
    integer(c_int32_t) function c_region_read(node, name, total) bind(c, name='smitap_region_read')
      import
      type(c_ptr), value :: node
      character(kind=c_char) :: name(*)
      type(c_total) :: total
    end function
    integer(c_int32_t) function c_region_list_create(node, name, list) bind(c, name='smitap_region_list_create')
      import
      type(c_ptr), value :: node, name
      type(c_ptr) :: list
    end function
    integer(c_int32_t) function c_region_list_count(list, count) bind(c, name='smitap_region_list_count')
      import
      type(c_ptr), value :: list
      integer(c_size_t) :: count
    end function
    integer(c_int32_t) function c_region_list_get(list, index, region) bind(c, name='smitap_region_list_get')
      import
      type(c_ptr), value :: list
      integer(c_size_t), value :: index
      type(c_ptr) :: region
    end function
    integer(c_int32_t) function c_tree_create(node, tree) bind(c, name='smitap_tree_create')
      import
      type(c_ptr), value :: node
      type(c_ptr) :: tree
    end function
    integer(c_int32_t) function c_tree_count(tree, count) bind(c, name='smitap_tree_count')
      import
      type(c_ptr), value :: tree
      integer(c_size_t) :: count
    end function
    integer(c_int32_t) function c_tree_get(tree, index, path) bind(c, name='smitap_tree_get')
      import
      type(c_ptr), value :: tree
      integer(c_size_t), value :: index
      type(c_ptr) :: path
    end function
    subroutine c_tree_destroy(tree) bind(c, name='smitap_tree_destroy')
      import
      type(c_ptr), value :: tree
    end subroutine
    subroutine c_region_list_destroy(list) bind(c, name='smitap_region_list_destroy')
      import
      type(c_ptr), value :: list
    end subroutine
    integer(c_int32_t) function c_job_gpus(node, devices, count, needed) bind(c, name='smitap_job_gpus')
      import
      type(c_ptr), value :: node
      integer(c_int32_t) :: devices(*)
      integer(c_size_t), value :: count
      integer(c_size_t) :: needed
    end function
    integer(c_int32_t) function c_set_count(set, count) bind(c, name='smitap_set_count')
      import
      type(c_ptr), value :: set
      integer(c_size_t) :: count
    end function
    integer(c_int32_t) function c_set_create(node, names, count, set) bind(c, name='smitap_set_create')
      import
      type(c_ptr), value :: node
      type(c_ptr) :: names(*), set
      integer(c_size_t), value :: count
    end function
    integer(c_int32_t) function c_set_start(set) bind(c, name='smitap_set_start')
      import
      type(c_ptr), value :: set
    end function
    integer(c_int32_t) function c_set_read(set, values, statuses, count) bind(c, name='smitap_set_read')
      import
      type(c_ptr), value :: set
      integer(c_int64_t) :: values(*)
      integer(c_int8_t) :: statuses(*)
      integer(c_size_t), value :: count
    end function
    integer(c_int32_t) function c_set_write(set, index, setting) bind(c, name='smitap_set_write')
      import
      type(c_ptr), value :: set
      integer(c_size_t), value :: index
      integer(c_int64_t), value :: setting
    end function
    integer(c_int32_t) function c_set_reset(set) bind(c, name='smitap_set_reset')
      import
      type(c_ptr), value :: set
    end function
    integer(c_int32_t) function c_set_stop(set) bind(c, name='smitap_set_stop')
      import
      type(c_ptr), value :: set
    end function
    subroutine c_set_destroy(set) bind(c, name='smitap_set_destroy')
      import
      type(c_ptr), value :: set
    end subroutine
  end interface

contains

  pure function to_c(text)
    character(*), intent(in) :: text
    character(len_trim(text) + 1, c_char) :: to_c
    to_c = text
    to_c(len(to_c):) = c_null_char
  end function

  subroutine from_c(pointer, text)
    type(c_ptr), intent(in) :: pointer
    character(:), allocatable, intent(out) :: text
    character(kind=c_char), pointer :: characters(:)
    integer :: n
    text = ''
    if (.not. c_associated(pointer)) return
    call c_f_pointer(pointer, characters, [c_strlen(pointer)])
    text = repeat(' ', size(characters))
    do n = 1, size(characters)
      text(n:n) = characters(n)
    end do
  end subroutine

  ! The options come from the environment.
  integer function smitap_open(node)
    type(smitap_node), intent(out) :: node
    smitap_open = c_open(c_null_ptr, node%handle)
  end function

  subroutine smitap_close(node)
    type(smitap_node), intent(inout) :: node
    call c_close(node%handle)
    node%handle = c_null_ptr
  end subroutine

  function smitap_last_error() result(text)
    character(:), allocatable :: text
    call from_c(c_last_error(), text)
  end function

  function smitap_status_name(status) result(text)
    integer, intent(in) :: status
    character(:), allocatable :: text
    call from_c(c_status_name(int(status, c_int8_t)), text)
  end function

  integer function smitap_device_count(node, count)
    type(smitap_node), intent(in) :: node
    integer, intent(out) :: count
    integer(c_size_t) :: found
    found = 0
    smitap_device_count = c_device_count(node%handle, found)
    count = int(found)
  end function

  integer function smitap_job_gpus(node, devices)
    type(smitap_node), intent(in) :: node
    integer, allocatable, intent(out) :: devices(:)
    ! A node has at most 128 devices.
    integer(c_int32_t) :: found(128)
    integer(c_size_t) :: count
    count = 0
    smitap_job_gpus = c_job_gpus(node%handle, found, size(found, kind=c_size_t), count)
    allocate (devices(count))
    devices(:) = found(:count)
  end function

  integer function smitap_regions_start(node, gpus, period_ns, exact, output)
    type(smitap_node), intent(in) :: node
    character(*), intent(in), optional :: gpus, output
    integer(c_int64_t), intent(in), optional :: period_ns
    logical, intent(in), optional :: exact
    character(kind=c_char), allocatable, target :: gpus_text(:), output_text(:)
    type(c_ptr) :: c_gpus, c_output
    integer(c_int64_t) :: period
    integer(c_int32_t) :: flags
    c_gpus = c_null_ptr
    c_output = c_null_ptr
    period = 0
    flags = 0
    if (present(gpus)) then
      allocate (gpus_text(len_trim(gpus) + 1))
      gpus_text(:) = transfer(to_c(gpus), gpus_text)
      c_gpus = c_loc(gpus_text)
    end if
    if (present(output)) then
      allocate (output_text(len_trim(output) + 1))
      output_text(:) = transfer(to_c(output), output_text)
      c_output = c_loc(output_text)
    end if
    if (present(period_ns)) period = period_ns
    if (present(exact)) flags = merge(1_c_int32_t, 0_c_int32_t, exact)
    smitap_regions_start = c_regions_start(node%handle, c_gpus, period, flags, c_output)
  end function

  integer function smitap_regions_finish(node)
    type(smitap_node), intent(in) :: node
    smitap_regions_finish = c_regions_finish(node%handle)
  end function

  integer function smitap_region_begin(node, name)
    type(smitap_node), intent(in) :: node
    character(*), intent(in) :: name
    smitap_region_begin = c_region_begin(node%handle, to_c(name))
  end function

  integer function smitap_region_end(node, name)
    type(smitap_node), intent(in) :: node
    character(*), intent(in) :: name
    smitap_region_end = c_region_end(node%handle, to_c(name))
  end function

  integer function smitap_region_push(node, name)
    type(smitap_node), intent(in) :: node
    character(*), intent(in) :: name
    smitap_region_push = c_region_push(node%handle, to_c(name))
  end function

  integer function smitap_region_pop(node)
    type(smitap_node), intent(in) :: node
    smitap_region_pop = c_region_pop(node%handle)
  end function

  ! After a failure the id is -1, which no region has.
  integer function smitap_region_id(node, name, id)
    type(smitap_node), intent(in) :: node
    character(*), intent(in) :: name
    integer, intent(out) :: id
    integer(c_int32_t) :: found
    found = -1
    smitap_region_id = c_region_id(node%handle, to_c(name), found)
    id = found
  end function

  integer function smitap_region_begin_id(node, id)
    type(smitap_node), intent(in) :: node
    integer, intent(in) :: id
    smitap_region_begin_id = c_region_begin_id(node%handle, int(id, c_int32_t))
  end function

  integer function smitap_region_end_id(node, id)
    type(smitap_node), intent(in) :: node
    integer, intent(in) :: id
    smitap_region_end_id = c_region_end_id(node%handle, int(id, c_int32_t))
  end function

  integer function smitap_region_work(node, id, amount)
    type(smitap_node), intent(in) :: node
    integer, intent(in) :: id
    real(c_double), intent(in) :: amount
    smitap_region_work = c_region_work(node%handle, int(id, c_int32_t), amount)
  end function

  subroutine from_total(found, total)
    type(c_total), intent(in) :: found
    type(smitap_region_total), intent(out) :: total
    character(20) :: quality
    quality = transfer(found%quality, quality)
    quality(index(quality, c_null_char):) = ''
    total = smitap_region_total(found%calls, found%elapsed_s, found%energy_j, found%doubts, quality)
  end subroutine

  subroutine from_info(pointer, region)
    type(c_ptr), intent(in) :: pointer
    type(smitap_region_info), intent(inout) :: region
    type(c_region_info), pointer :: found
    call c_f_pointer(pointer, found)
    call from_c(found%name, region%name)
    call from_total(found%total, region%smitap_region_total)
    region%work = found%work
    region%energy_low_j = found%energy_low_j
    region%energy_high_j = found%energy_high_j
  end subroutine

  integer function smitap_region_read(node, name, total)
    type(smitap_node), intent(in) :: node
    character(*), intent(in) :: name
    type(smitap_region_total), intent(out) :: total
    type(c_total) :: found
    smitap_region_read = c_region_read(node%handle, to_c(name), found)
    if (smitap_region_read <= SMITAP_PARTIAL) call from_total(found, total)
  end function

  ! Every region so far.
  integer function smitap_region_list(node, regions) result(outcome)
    type(smitap_node), intent(in) :: node
    type(smitap_region_info), allocatable, intent(out) :: regions(:)
    type(c_ptr) :: list, region
    integer(c_size_t) :: count, n
    count = 0
    outcome = c_region_list_create(node%handle, c_null_ptr, list)
    if (outcome == SMITAP_OK) outcome = c_region_list_count(list, count)
    allocate (regions(count))
    do n = 1, count
      outcome = c_region_list_get(list, n - 1, region)
      if (outcome == SMITAP_OK) call from_info(region, regions(n))
    end do
    call c_region_list_destroy(list)
  end function

  subroutine from_path(pointer, path)
    type(c_ptr), intent(in) :: pointer
    type(smitap_path), intent(out) :: path
    type(c_path), pointer :: found
    call c_f_pointer(pointer, found)
    path = smitap_path('', int(found%parent) + 1, found%depth, found%doubts, found%calls, found%elapsed_s, &
                       found%share_j, found%self_j, found%share_low_j, found%share_high_j)
    call from_c(found%name, path%name)
  end subroutine

  ! The call tree so far, each row before its descendants.
  integer function smitap_tree(node, paths) result(outcome)
    type(smitap_node), intent(in) :: node
    type(smitap_path), allocatable, intent(out) :: paths(:)
    type(c_ptr) :: tree, path
    integer(c_size_t) :: count, n
    count = 0
    outcome = c_tree_create(node%handle, tree)
    if (outcome == SMITAP_OK) outcome = c_tree_count(tree, count)
    allocate (paths(count))
    do n = 1, count
      outcome = c_tree_get(tree, n - 1, path)
      if (outcome == SMITAP_OK) call from_path(path, paths(n))
    end do
    call c_tree_destroy(tree)
  end function

  integer function smitap_set_create(node, names, set)
    type(smitap_node), intent(in) :: node
    character(*), intent(in) :: names(:)
    type(smitap_set), intent(out) :: set
    character(kind=c_char), allocatable, target :: texts(:, :)
    type(c_ptr) :: pointers(size(names))
    integer :: n
    allocate (texts(len(names) + 1, size(names)))
    do n = 1, size(names)
      texts(:len_trim(names(n)) + 1, n) = transfer(to_c(names(n)), [c_null_char])
      pointers(n) = c_loc(texts(1, n))
    end do
    smitap_set_create = c_set_create(node%handle, pointers, size(names, kind=c_size_t), set%handle)
  end function

  integer function smitap_set_count(set, count)
    type(smitap_set), intent(in) :: set
    integer, intent(out) :: count
    integer(c_size_t) :: found
    found = 0
    smitap_set_count = c_set_count(set%handle, found)
    count = int(found)
  end function

  integer function smitap_set_start(set)
    type(smitap_set), intent(in) :: set
    smitap_set_start = c_set_start(set%handle)
  end function

  ! Each array has one element for each of the set's events.
  integer function smitap_set_read(set, values, statuses)
    type(smitap_set), intent(in) :: set
    integer(c_int64_t), intent(out) :: values(:)
    integer, intent(out), optional :: statuses(:)
    integer(c_int8_t) :: found(size(values))
    integer(c_size_t) :: count
    count = size(values)
    ! With arrays of two sizes, the library is given a count that no set has, and refuses it.
    if (present(statuses)) then
      if (size(statuses) /= size(values)) count = 0
    end if
    values = SMITAP_NO_VALUE
    smitap_set_read = c_set_read(set%handle, values, found, count)
    if (present(statuses) .and. smitap_set_read <= SMITAP_PARTIAL) statuses = found
  end function

  ! The set's first event has the position 1.
  integer function smitap_set_write(set, position, setting)
    type(smitap_set), intent(in) :: set
    integer, intent(in) :: position
    integer(c_int64_t), intent(in) :: setting
    smitap_set_write = c_set_write(set%handle, int(position - 1, c_size_t), setting)
  end function

  integer function smitap_set_reset(set)
    type(smitap_set), intent(in) :: set
    smitap_set_reset = c_set_reset(set%handle)
  end function

  integer function smitap_set_stop(set)
    type(smitap_set), intent(in) :: set
    smitap_set_stop = c_set_stop(set%handle)
  end function

  subroutine smitap_set_destroy(set)
    type(smitap_set), intent(inout) :: set
    call c_set_destroy(set%handle)
    set%handle = c_null_ptr
  end subroutine
end module
