! Runs the exported model `net` on rows.bin, as driver.c does; exports.py has the layout.
program driver
    use net_model
    implicit none
    real(net_real), save :: inputs(net_inputs), work(net_work), values(net_values, 3)
    real(net_real), save :: deviations(net_values), jacobian(net_inputs, net_values)
    character(len=10000) :: category
    integer :: i, n, ended, statuses(3), winner = 0

    open (10, file="rows.bin", access="stream")
    open (11, file="results.bin", access="stream", status="replace")
    do
        read (10, iostat=ended) inputs
        if (ended /= 0) exit
        call net_predict(inputs, values(:, 1), statuses(1))
        call net_jacobian(inputs, values(:, 2), jacobian, statuses(2))
        call net_evaluate(inputs, values(:, 3), work, deviations, status=statuses(3))
#ifdef ENSEMBLE
        call net_deviations(inputs, values(:, 3), deviations)
#endif
#ifdef CLASSES
        winner = net_class(values(:, 1))
#endif
        write (11) real(sum(statuses), net_real) / 3, real(winner, net_real), values, deviations, jacobian
    end do

    write (*, "(*(a))", advance="no") (net_input_name(i), char(0), i=1, net_inputs + 1)
    write (*, "(*(a))", advance="no") (net_value_name(i), char(0), i=1, net_values + 1)
#ifdef CLASSES
    write (*, "(*(a))", advance="no") (net_class_name(i), char(0), i=0, net_values)
#endif
    do i = 1, command_argument_count()
        call get_command_argument(i, category, n)
#ifdef CATEGORIES
        write (*, "(i0, a)", advance="no") net_category(1, category(:n)), char(0)
#endif
    end do
end program driver
